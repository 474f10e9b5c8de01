"""The routes."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from densecount import Counter
from densecount.errors import BusyError, DensecountError, UnknownNameError
from service.metrics import MeasureRequests, Metrics
from service.pipeline import Pipeline
from service.responses import identify, render
from service.schemas import CountQuery, CountResponse, Error, ServedModel, Status
from service.settings import Settings
from service.uploads import extract_image, read_body, read_query, while_connected

logger = logging.getLogger("uvicorn.error")

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "properties": {"image": _BINARY["schema"]}, "required": ["image"]}
_COUNT_BODY = {
    "required": True,
    "description": "A JPEG, PNG, WebP, BMP or TIFF image. Its bytes decide the format.",
    "content": {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": _BINARY},
}
_COUNT_PARAMETERS = [
    {"name": name, "in": "query", "description": schema["description"], "schema": schema}
    for name, schema in CountQuery.model_json_schema()["properties"].items()
]
_COUNT_REQUEST = {"parameters": _COUNT_PARAMETERS, "requestBody": _COUNT_BODY}
_COUNT_ERRORS = {
    400: "The image is empty, damaged or cut off.",
    404: "Unknown model or camera.",
    408: "The upload was too slow.",
    413: "Too many bytes or pixels.",
    415: "Not an image in a supported format.",
    422: "A bad query parameter or form field.",
    500: "The model failed.",
    503: "The queue is full; retry after `Retry-After` seconds.",
}
_COUNT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The count, in the format asked for.",
        "model": CountResponse,
        "content": {"image/png": _BINARY, "application/octet-stream": _BINARY},
        "headers": {
            "X-Count": {
                "description": "png and npy: the count, or `null`.",
                "schema": {"type": "string"},
            },
            "X-Faults": {
                "description": "png and npy: why it is null.",
                "schema": {"type": "string"},
            },
        },
    },
    **{code: {"description": text, "model": Error} for code, text in _COUNT_ERRORS.items()},
}


def create_app(counters: Sequence[Counter], settings: Settings) -> FastAPI:
    metrics = Metrics()
    pipeline = Pipeline(counters, settings, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for counter in counters:
            logger.info("model %s runs on %s", counter.name, counter.runtime.name)
        yield
        pipeline.close()

    app = FastAPI(
        title="densecount",
        summary="Counts people in camera frames.",
        version=version("densecount"),
        lifespan=lifespan,
        redoc_url=None,
        # Otherwise OTEL_ variables that are meant for other programs make it connect out.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(MeasureRequests, metrics=metrics)

    @app.exception_handler(DensecountError)
    async def on_error(_: Request, error: DensecountError) -> Response:
        if error.status == 500:
            logger.error("%s", error)
        headers = {"Retry-After": "1"} if isinstance(error, BusyError) else None
        return JSONResponse({"detail": str(error)}, error.status, headers)

    @app.post("/count", responses=_COUNT_RESPONSES, openapi_extra=_COUNT_REQUEST)
    async def count(request: Request) -> Response:
        """Count the objects in one frame."""
        query = read_query(request.scope["query_string"])
        if query.camera is not None:
            raise UnknownNameError(f"unknown camera {query.camera!r}: none is configured")
        counter = pipeline.counter(query.model)
        with pipeline.place():  # first, so that a refusal costs no reading or decoding
            body = await read_body(request, settings.max_body_bytes, settings.upload_timeout_s)
            image = partial(extract_image, body, request.headers.get("content-type", ""))
            counting = pipeline.start(counter, image, query.max_side)
            done = await while_connected(request, counting)
            result = pipeline.finish(counter, done)
            respond = partial(render, result, done.seconds, counter, image, query)
            # Writing JSON holds the GIL, so another thread would not free the event loop.
            return await pipeline.off_loop(respond) if query.format == "png" else respond()

    @app.get("/models")
    async def models() -> list[ServedModel]:
        """The served models, with their cards."""
        return [
            ServedModel(**identify(counter), default=index == 0, card=counter.card)
            for index, counter in enumerate(counters)
        ]

    @app.get("/healthz", summary="Liveness", responses={503: {"model": Error}})
    @app.get("/readyz", summary="Readiness", responses={503: {"model": Error}})
    async def health() -> Status:
        """The port opens only after every model has run once, so a live service is ready."""
        if failure := pipeline.batcher.failure:
            raise HTTPException(503, failure)
        return Status()

    @app.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app
