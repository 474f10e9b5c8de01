"""The text of a YAML file that a person wrote."""

import re

from yaml.reader import Reader

# Text pasted from a web page has no-break spaces. Within a word, one may be part of a file's name.
_PASTED_SPACE = re.compile(r"(?<!\w)\xa0|\xa0(?!\w)")


def yaml_text(content: bytes) -> str:
    """Raises `yaml.YAMLError` if it is neither UTF-8 nor UTF-16."""
    return _PASTED_SPACE.sub(" ", Reader(content).prefix(len(content)).rstrip("\0"))
