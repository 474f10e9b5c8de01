// Numbers and faults as an operator reads them. Unknown is never zero.

const FAULTS = {
  dark: "The picture is black",
  blurred: "The picture is out of focus",
  washed_out: "The picture is washed out",
  covered: "The lens is covered, or the picture is blank",
  frozen: "The picture is frozen",
  silent: "No frames are arriving",
  offline: "The stream cannot be reached",
};

export const fault = (name) => FAULTS[name] ?? name;

export function number(value, digits = 0) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value == null ? "Unknown" : value.toLocaleString("en", options);
}

export function crowding({ per_m2, peak_per_m2, per_km_lane }) {
  return [
    per_m2 != null && `${number(per_m2, 2)} per m²`,
    peak_per_m2 != null && `peak ${number(peak_per_m2, 2)}`,
    per_km_lane != null && `${number(per_km_lane, 1)} per km and lane`,
  ].filter(Boolean);
}

export function ago(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}
