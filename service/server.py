"""Starting the server process."""

from typing import Any

import numpy as np
import uvicorn
from pydantic import ValidationError

from densecount import Counter
from densecount.errors import BadInputError, describe
from service.app import create_app
from service.settings import Settings


def serve(**options: Any) -> None:
    """Serve until stopped. Options that are None come from the environment or the defaults."""
    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise BadInputError(f"bad setting: {describe(error.errors())}") from error
    counters = [Counter(model, settings.runtime) for model in settings.model]
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    for counter in counters:
        counter.count(noise)  # a model that cannot run stops the start
    app = create_app(counters, settings)
    uvicorn.run(app, host=settings.host, port=settings.port, access_log=False, ws="none")
