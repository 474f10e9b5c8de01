"""A result in each of the three formats."""

import io

import numpy as np
import orjson
from fastapi import Response

from densecount import Counter, Result, frames
from densecount.heatmap import heatmap_png
from service.schemas import CountQuery, CountResponse, ImageSize, ModelId, Timing


def identify(counter: Counter) -> ModelId:
    return ModelId(name=counter.name, version=counter.runtime.version, runtime=counter.runtime.name)


def render(
    result: Result, timing: Timing, counter: Counter, image: bytes, query: CountQuery
) -> Response:
    if query.format == "json":
        return Response(_json(result, timing, counter, query), media_type="application/json")
    headers = {"X-Count": orjson.dumps(result.count).decode()}
    if result.faults:
        headers["X-Faults"] = ",".join(result.faults)
    if query.format == "png":
        # Decoded again, so that the queue never holds full-size frames.
        png = heatmap_png(frames.decode(image), result.density)
        return Response(png, headers=headers, media_type="image/png")
    file = io.BytesIO()
    unknown = np.full((1, 1), np.nan, np.float32)  # its sum is no count
    np.save(file, unknown if result.density is None else result.density)
    return Response(file.getvalue(), headers=headers, media_type="application/octet-stream")


def _json(result: Result, timing: Timing, counter: Counter, query: CountQuery) -> bytes:
    body = CountResponse(
        count=result.count,
        faults=result.faults,
        zones={},
        model=identify(counter),
        image=ImageSize(width=result.width, height=result.height),
        timing_ms=timing,
    ).model_dump(exclude=set() if query.density else {"density"})
    if query.density and result.density is not None:  # the array goes straight to orjson
        height, width = result.density.shape
        body["density"] = {"width": width, "height": height, "values": result.density}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
