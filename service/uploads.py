"""Reading a request's image, within limits and in memory: no frame touches the disk."""

import asyncio
import sys
from collections.abc import Awaitable
from typing import TypeVar

from fastapi import HTTPException, Request
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header
from starlette.requests import ClientDisconnect

from densecount.errors import BadInputError, TooLargeError
from service.schemas import CountQuery

FIELD = "image"
_MAX_PARTS = 32

T = TypeVar("T")


async def read_body(request: Request, max_bytes: int, timeout_s: float) -> bytes:
    close = {"Connection": "close"}  # or the server would read the rest of the body
    too_large = HTTPException(413, f"the request is larger than {max_bytes:,} bytes", close)
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    chunks, size = [], 0
    try:
        async with asyncio.timeout(timeout_s):
            async for chunk in request.stream():
                size += len(chunk)
                if size > max_bytes:
                    raise too_large
                chunks.append(chunk)
    except TimeoutError:
        message = f"the upload took longer than {timeout_s:g} s"
        raise HTTPException(408, message, close) from None
    except ClientDisconnect:
        raise BadInputError("the client hung up during the upload") from None
    return b"".join(chunks)


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Await `work`, or cancel it when the client goes. The body must have been read."""
    task, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((task, hang_up), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise BadInputError("the client hung up before the answer")
        return task.result()
    finally:
        task.cancel()
        hang_up.cancel()


def extract_image(body: bytes, content_type: str | None) -> bytes:
    """The form's `image` field, or else the whole body."""
    kind, options = parse_options_header(content_type)
    boundary = options.get(b"boundary")
    is_form = kind.lower() == b"multipart/form-data" and boundary and b"--" + boundary in body
    if not is_form:
        if body.startswith(b"--"):
            raise BadInputError("the body is a form, but Content-Type does not give its boundary")
        return body
    parts: list[tuple[str, bytes]] = []

    def keep(part: Field | File) -> None:
        if len(parts) == _MAX_PARTS:
            raise TooLargeError(f"the form has more than {_MAX_PARTS} fields")
        if isinstance(part, File):
            part.file_object.seek(0)
        content = part.file_object.read() if isinstance(part, File) else part.value
        parts.append(((part.field_name or b"").decode(errors="replace"), content or b""))

    try:
        config = {"MAX_MEMORY_FILE_SIZE": sys.maxsize}
        parser = FormParser("multipart/form-data", keep, keep, boundary=boundary, config=config)
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise BadInputError(f"the multipart form is malformed: {error}") from error

    names = [name for name, _ in parts]
    if names.count(FIELD) != 1:
        found = [name[:40] for name in names]
        raise HTTPException(422, f"the form needs one whole field named {FIELD!r}; it has {found}")
    # Ignoring a `model` that was sent here would give another model's count.
    if options_sent := sorted(CountQuery.model_fields.keys() & names):
        raise HTTPException(422, f"send {', '.join(options_sent)} in the query, not in the form")
    return dict(parts)[FIELD]
