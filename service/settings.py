"""The service's settings: command-line options, else DENSECOUNT_ variables, else these defaults."""

from typing import Annotated

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from densecount.runtimes import SHIPPED
from densecount.selection import RuntimeName


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DENSECOUNT_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    model: Annotated[tuple[str, ...], NoDecode, Field(min_length=1)] = SHIPPED
    runtime: RuntimeName = "auto"
    queue_size: int = Field(64, ge=1)
    max_batch: int = Field(8, ge=1)
    max_body_bytes: int = Field(32 * 2**20, ge=1)
    upload_timeout_s: float = Field(30, gt=0)

    @field_validator("model", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value
