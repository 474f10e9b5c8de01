"""A model's error by camera and by crowd size."""

import bisect
import io
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from densecount.card import Accuracy
from training.evaluation import Measured, summarise
from training.samples import grouped

_CROWD_SIZES = 0, 1, 10, 30, 100, 300, 1000  # the least of each band


class Breakdown(Accuracy):
    by_camera: dict[str, Accuracy]
    by_crowd_size: dict[str, Accuracy]


def _band(count: float) -> str:
    index = bisect.bisect_right(_CROWD_SIZES, count)
    if index == len(_CROWD_SIZES):
        return f"{_CROWD_SIZES[-1]}+"
    least, most = _CROWD_SIZES[index - 1], _CROWD_SIZES[index] - 1
    return f"{least}-{most}" if most else "0"


def break_down(frames: Sequence[Measured]) -> Breakdown:
    """A camera none of whose frames got a count has no row."""
    counted = sorted((frame for frame in frames if frame.regions), key=lambda frame: frame.true)
    cameras = grouped(frames, lambda frame: frame.sample.view)
    bands = grouped(counted, lambda frame: _band(frame.true))
    return Breakdown(
        **dict(summarise(frame.regions for frame in frames)),
        by_camera={
            name: summarise(frame.regions for frame in group)
            for name, group in cameras.items()
            if any(frame.regions for frame in group)
        },
        by_crowd_size={
            name: summarise(frame.regions for frame in bands[name])
            for name in dict.fromkeys(_band(frame.true) for frame in counted)
        },
    )


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(Text, row))  # a camera's name is not markup
    Console(file=(text := io.StringIO()), width=200).print(table)
    return text.getvalue().rstrip()


def rows_of(groups: Mapping[str, Accuracy]) -> list[list[str]]:
    """Under HEADINGS."""
    return [
        [name, str(a.images), f"{a.mean_count:.1f}", f"{a.mae:.2f}", f"{a.bias:+.2f}"]
        for name, a in groups.items()
    ]


HEADINGS = "frames", "mean count", "MAE", "bias"


def as_text(accuracy: Breakdown) -> str:
    totals = {
        "images": str(accuracy.images),
        "uncounted": str(accuracy.uncounted),
        "mean count": f"{accuracy.mean_count:.2f}",
        "MAE": f"{accuracy.mae:.2f}",
        "RMSE": f"{accuracy.rmse:.2f}",
        "NAE": "-" if accuracy.nae is None else f"{accuracy.nae:.3f}",
        "bias": f"{accuracy.bias:+.2f}",
    } | {f"GAME({level})": f"{error:.2f}" for level, error in enumerate(accuracy.game)}
    parts = (
        "\n".join(f"{name:<12}{value:>9}" for name, value in totals.items()),
        text_table(("camera", *HEADINGS), rows_of(accuracy.by_camera)),
        text_table(("crowd size", *HEADINGS), rows_of(accuracy.by_crowd_size)),
    )
    return "\n\n".join(parts)
