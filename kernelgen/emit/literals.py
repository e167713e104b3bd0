"""Print plans as Python that rebuilds them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

WIDTH = 100
_INDENT = "    "


def literal(value: Any, names: Mapping[int, str], depth: int = 0, lead: int = 0) -> str:
    """Print a value on one line if it fits after `lead` columns, and otherwise on several.

    `names` maps the `id` of a value to a variable that already holds it.
    """
    if id(value) in names and depth:
        return names[id(value)]
    if not isinstance(value, tuple) and not dataclasses.is_dataclass(value):
        return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)
    opening, items = _parts(value)
    texts = [key + literal(item, names, depth + 1, len(key)) for key, item in items]
    flat = opening + ", ".join(texts) + ("," if opening == "(" and len(texts) == 1 else "") + ")"
    if "\n" not in flat and len(_INDENT) * depth + lead + len(flat) < WIDTH:
        return flat
    indent = _INDENT * (depth + 1)
    is_numbers = all(not key and isinstance(item, int | float) for key, item in items)
    lines = _filled(texts, WIDTH - len(indent)) if is_numbers else (f"{text}," for text in texts)
    return "\n".join([opening, *(indent + line for line in lines), _INDENT * depth + ")"])


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]]]:
    if type(value) is tuple:
        return "(", [("", item) for item in value]
    keys = (
        value._fields if hasattr(value, "_fields") else [f.name for f in dataclasses.fields(value)]
    )
    return f"{type(value).__name__}(", [(f"{key}=", getattr(value, key)) for key in keys]


def _filled(texts: list[str], width: int) -> Iterator[str]:
    line = ""
    for text in texts:
        if len(line) + len(text) + 2 > width:
            yield line
            line = ""
        line += f" {text}," if line else f"{text},"
    yield line
