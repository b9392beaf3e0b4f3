"""Python values as a libconfig file: a dict is a group, a list is a list, and a tuple is an array."""

from pathlib import Path
from typing import Any

Settings = dict[str, Any]

ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _render(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, float)):
        return str(value)
    if isinstance(value, (str, Path)):
        return '"' + str(value).translate(ESCAPES) + '"'
    if isinstance(value, dict):
        return "{ " + render_config(value).replace("\n", " ") + "}"
    if isinstance(value, list):
        return "( " + ", ".join(map(_render, value)) + " )"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_render, value)) + "]"
    raise TypeError(f"{value!r} has no form in a configuration file")


def render_config(settings: Settings) -> str:
    """One line for each setting. Those that are None are left out."""
    return "".join(f"{name} = {_render(value)};\n" for name, value in settings.items() if value is not None)
