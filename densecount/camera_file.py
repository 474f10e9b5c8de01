"""Reading a cameras file. Errors name the line and the place, and never quote a password."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from densecount.cameras import Cameras
from densecount.errors import ConfigError
from densecount.yaml_text import yaml_text

MAX_BYTES, _MAX_VALUES, _MAX_DEPTH = 4 * 2**20, 500_000, 16
Place = tuple[str | int, ...]


class _Reader:
    """YAML nodes to text, lists and dicts. YAML's own types would turn a camera `010` into 8."""

    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}  # by place in lower case
        self._values = 0

    def read(self, node: yaml.Node, place: Place = (), depth: int = 0) -> Any:
        self._values += 1  # aliases can repeat one another without end
        if self._values > _MAX_VALUES or depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(None, None, "too large or too deep", node.start_mark)
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*place, i), depth + 1) for i, item in enumerate(node.value)]
        assert isinstance(node, yaml.MappingNode)
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            parts = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if key.tag.endswith(":merge") and all(isinstance(p, yaml.MappingNode) for p in parts):
                for part in parts:
                    merged = self.read(part, place, depth + 1) | merged
            elif node.flow_style and "source" in fields and "@" in key.value:  # a password's comma
                problem = "within { }, put quotes round a URL"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            elif not isinstance(key.value, str) or key.value in fields:
                problem = "this key is given twice, or is not text"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            else:
                below = (*place, key.value.lower())
                self.lines[below] = key.start_mark.line + 1
                fields[key.value] = self.read(value, below, depth + 1)
        return merged | fields

    def describe(self, place: Place, message: str) -> str:
        lowered = tuple(part.lower() if isinstance(part, str) else part for part in place)
        above = (lowered[:length] for length in range(len(place), -1, -1))
        line = next(self.lines[part] for part in above if part in self.lines)
        # A slip of the keyboard can turn a source into a key.
        names = (re.sub(r"(?s)://.*|.*@.*", "...", str(part)) for part in place)
        return f"line {line}: {'.'.join(names) or 'the file'}: {message}"


def load_cameras(path: str | os.PathLike[str], *, sources: bool = False) -> Cameras:
    """Without `sources` they are dropped unchecked, so that their variables need not be set."""
    path, reader = Path(path), _Reader()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES:,} bytes")
        root = yaml.compose(yaml_text(content), yaml.SafeLoader)
        if root is None or (fields := reader.read(root)) is None:
            raise ConfigError(f"{path} is empty: for no cameras, write 'cameras: {{}}'")
        return Cameras.model_validate(fields, context=path.absolute().parent if sources else None)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"'[^']{12,}'", "'...'", error.problem or "")
        raise ConfigError(f"{path}, line {line}: not valid YAML: {problem}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except ValidationError as error:
        wording = {"extra_forbidden": "unknown key", "model_type": "expected 'name: value' lines"}
        problems = (
            reader.describe(
                e["loc"], wording.get(e["type"], e["msg"].removeprefix("Value error, "))
            )
            for e in error.errors()[:5]
        )
        raise ConfigError(f"{path}, {'; '.join(problems)}") from None
