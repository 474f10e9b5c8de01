"""Finding and writing files."""

import os
from collections.abc import Container
from pathlib import Path


def files_below(path: Path, suffixes: Container[str]) -> list[Path]:
    """The file itself, or the files of these kinds in and below a folder, less hidden ones."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    )


def write_atomically(path: Path, data: bytes) -> None:
    """A kill or a power cut leaves the old content or the new, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
