"""An engine file: a ZIP archive of TensorRT plans, the ONNX file they are of, and a manifest."""

import io
import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from densecount.card import ModelCard
from densecount.errors import ModelError
from densecount.files import write_atomically
from densecount.gpu.shapes import Shape
from densecount.runtimes import ENGINE


def cache_folder() -> Path:
    return Path(os.environ.get("DENSECOUNT_ENGINES") or "~/.cache/densecount/engines").expanduser()


class Key(BaseModel):
    """A plan runs only on the kind of GPU and the TensorRT that built it."""

    model: str  # the ONNX file's version
    gpu: str
    tensorrt: str

    def __str__(self) -> str:
        return f"model {self.model} on {self.gpu} with TensorRT {self.tensorrt}"

    def path(self, folder: Path, name: str) -> Path:
        """The key names the folder, so that the file's stem can name the model."""
        key = re.sub(r"[^\w.]+", "-", f"{self.model} {self.gpu} {self.tensorrt}").lower()
        return folder / key / f"{name}{ENGINE}"


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    key: Key
    card: ModelCard
    plugin: bool  # whether the fixed shapes' plans have it
    shapes: list[Shape]
    max_side: int  # of the general plan


def _plan_name(shape: Shape) -> str:
    return f"{shape.batch}x{shape.height}x{shape.width}.plan"


@dataclass(frozen=True)
class EngineFile:
    manifest: Manifest
    onnx: bytes
    fixed: dict[Shape, bytes]
    # For one frame of any size. It never has the plugin, which leaks memory when shapes change.
    general: bytes

    def write(self, path: Path) -> None:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("manifest.json", self.manifest.model_dump_json())
            archive.writestr("model.onnx", self.onnx)
            archive.writestr("general.plan", self.general)
            for shape, plan in self.fixed.items():
                archive.writestr(_plan_name(shape), plan)
        write_atomically(path, content.getvalue())

    @classmethod
    def read(cls, path: Path) -> Self:
        """The archive's checksums keep a damaged plan from reaching TensorRT."""
        try:
            with zipfile.ZipFile(path) as archive:
                manifest = Manifest.model_validate_json(archive.read("manifest.json"))
                fixed = {shape: archive.read(_plan_name(shape)) for shape in manifest.shapes}
                return cls(
                    manifest, archive.read("model.onnx"), fixed, archive.read("general.plan")
                )
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ModelError(
                f"{path} is cut off, damaged or from another program: run densecount engine"
            ) from error
