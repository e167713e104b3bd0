"""The keys that every spec has. Each domain reads its own from `domain` and the layers."""

import keyword
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from .parsing import parse_file, parse_mapping
from .values import Value, quoted

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, object]

MAX_LAYERS = 256
MAX_NAME = 100
_NAME_OF_A_MAPPING = "kernels"


@dataclass(frozen=True)
class LayerSpec:
    """One entry under `layers`."""

    name: str
    key: Value
    settings: Value


@dataclass(frozen=True)
class Spec:
    """A spec whose names are safe to write into Python."""

    name: str
    domain: Value
    layers: tuple[LayerSpec, ...]
    features: Value | None

    def refuse_features(self) -> None:
        """Refuse `features`, in a domain whose nodes have no one group to give matrices for."""
        if self.features is not None:
            self.features.fail("this type of domain has only its own features. Remove the key.")


def read_spec(source: Source) -> Spec:
    """Read a spec from a path or a mapping."""
    if isinstance(source, Mapping):
        root, default_name = parse_mapping(source), _NAME_OF_A_MAPPING
    else:
        root, default_name = parse_file(Path(source)), Path(source).stem
    example = "{Conv: {in: regular, out: regular, size: 3}}"
    keys = root.keys({"domain": "{type: grid, group: D4}", "layers": example}, ["name", "features"])

    if "name" in keys:
        name = identifier(keys["name"])
    elif fault := _name_fault(default_name):
        root.fail(
            f"the package is named after the file, but {quoted(default_name)} {fault}. "
            f"Add 'name: {_repaired(default_name)}'."
        )
    else:
        name = default_name

    pairs = keys["layers"].pairs(f"a mapping from names to layers, such as {example}")
    if not 1 <= len(pairs) <= MAX_LAYERS:
        keys["layers"].fail(f"found {len(pairs)} layers, expected 1 to {MAX_LAYERS}.")
    layers = tuple(LayerSpec(identifier(key), key, settings) for key, settings in pairs)
    return Spec(name, keys["domain"], layers, keys.get("features"))


def identifier(value: Value) -> str:
    """Read a name that is safe to write into Python."""
    name = value.text()
    if fault := _name_fault(name):
        value.fail(f"the name {quoted(name)} {fault}. Try {_repaired(name)!r}.")
    return name


def _name_fault(name: str) -> str | None:
    # Python normalises identifiers, so a name that changes under NFKC could not be looked up.
    if not name.isidentifier() or unicodedata.normalize("NFKC", name) != name:
        return "is no Python identifier (a letter, then letters, digits or '_')"
    if keyword.iskeyword(name):
        return "is a Python keyword"
    if name.startswith("_"):
        return "starts with '_', which generated code keeps for itself"
    if len(name) > MAX_NAME:
        return f"is longer than {MAX_NAME} characters"
    return None


def _repaired(name: str) -> str:
    plain = re.sub(r"\W+", "_", name[: MAX_NAME // 2], flags=re.ASCII).strip("_")
    return f"my_{plain}" if _name_fault(plain) else plain
