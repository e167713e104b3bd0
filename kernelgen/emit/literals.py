"""Print plans as Python that rebuilds them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..runtime.plan import LayerPlan
from .templates import render

WIDTH = 100
_INDENT = "    "
_LONG = 64


def definitions_source(values: Mapping[str, object], known: Mapping[int, str]) -> str:
    """Print a module that defines each value, in terms of the earlier ones and those `known`."""
    definitions, names = {}, dict(known)
    for name, value in values.items():
        definitions[name] = literal(value, names)
        names[id(value)] = name
        if isinstance(value, LayerPlan):
            names |= {id(value.forward): f"{name}.forward", id(value.adjoint): f"{name}.adjoint"}
    imports: dict[str, list[str]] = {}
    classes = _classes_in(tuple(values.values()))
    for module, cls in sorted((each.__module__, each.__name__) for each in classes):
        imports.setdefault(module.partition(".runtime.")[2], []).append(cls)
    return render("package/plans.py.j2", definitions=definitions, imports=imports)


def literal(value: Any, names: Mapping[int, str], depth: int = 0, lead: int = 0) -> str:
    """Print a value on one line if it fits after `lead` columns, and otherwise on several.

    `names` maps the `id` of a value to a variable that already holds it.
    """
    if id(value) in names and depth:
        return names[id(value)]
    if not isinstance(value, tuple) and not dataclasses.is_dataclass(value):
        return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)
    if type(value) is tuple and len(value) > _LONG and isinstance(value[0], int | float):
        if value.count(value[0]) == len(value):
            return f"({value[0]!r},) * {len(value)}"
        if value == tuple(range(len(value))):
            return f"tuple(range({len(value)}))"
        return _wrapped("(", _filled([*map(repr, value)], _room(depth)), depth)
    opening, items = _parts(value)
    texts = [key + literal(item, names, depth + 1, len(key)) for key, item in items]
    flat = opening + ", ".join(texts) + ("," if opening == "(" and len(texts) == 1 else "") + ")"
    if "\n" not in flat and len(_INDENT) * depth + lead + len(flat) < WIDTH:
        return flat
    is_numbers = all(not key and isinstance(item, int | float) for key, item in items)
    lines = _filled(texts, _room(depth)) if is_numbers else (f"{text}," for text in texts)
    return _wrapped(opening, lines, depth)


def _classes_in(value: Any) -> set[type]:
    """Return the classes whose names a printed value needs."""
    if type(value) is tuple:
        is_plain = not value or isinstance(value[0], int | float)
        return set() if is_plain else set().union(*map(_classes_in, value))
    if not isinstance(value, tuple) and not dataclasses.is_dataclass(value):
        return set()
    return {type(value)}.union(*(_classes_in(item) for _, item in _parts(value)[1]))


def _room(depth: int) -> int:
    return WIDTH - len(_INDENT) * (depth + 1)


def _wrapped(opening: str, lines: Iterable[str], depth: int) -> str:
    indent = _INDENT * (depth + 1)
    return "\n".join([opening, *(indent + line for line in lines), _INDENT * depth + ")"])


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]]]:
    if type(value) is tuple:
        return "(", [("", item) for item in value]
    keys = value._fields if hasattr(value, "_fields") else _given(value)
    return f"{type(value).__name__}(", [(f"{key}=", getattr(value, key)) for key in keys]


def _given(value: Any) -> list[str]:
    """List a dataclass's arguments, but for those that are None by default."""
    fields = (field for field in dataclasses.fields(value) if field.init)
    return [f.name for f in fields if not (f.default is None and getattr(value, f.name) is None)]


def _filled(texts: list[str], width: int) -> Iterator[str]:
    line = ""
    for text in texts:
        if len(line) + len(text) + 2 > width:
            yield line
            line = ""
        line += f" {text}," if line else f"{text},"
    yield line
