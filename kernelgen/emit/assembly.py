"""Complete a package with the runtime that it imports, and name it by a digest."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .. import runtime
from ..domains.framed import FramedLayer
from ..domains.model import GraphLayer, Layer
from ..spec.document import MAX_NAME

PENDING = "digest to come"

_LINE_LENGTH = 100
_RUNTIME = PurePosixPath("_runtime")
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import \(?(\w*)", re.MULTILINE)


@dataclass(frozen=True)
class Package:
    """A package's files by their relative paths, and a digest of them all."""

    name: str
    digest: str
    files: dict[str, str]


def assemble(name: str, generated: dict[str, str]) -> Package:
    """Return a package that needs neither kernelgen nor the libraries of its compiler."""
    files = dict(generated)
    modules = [PurePosixPath(path) for path in files if path.endswith(".py")]
    for module in modules:
        for path in _imports(module, files[str(module)]):
            if str(path) not in files and path.is_relative_to(_RUNTIME):
                source = Path(runtime.__file__).parent / path.relative_to(_RUNTIME)
                files[str(path)] = source.read_text(encoding="utf-8")
                modules.append(path)
    ordered = sorted(files.items())
    digest = hashlib.sha256("\0".join(map("\0".join, ordered)).encode()).hexdigest()[:16]
    stamped = {
        path: text.replace(PENDING, digest) if path.endswith(".py") else text
        for path, text in ordered
    }
    return Package(name, digest, stamped)


def _imports(module: PurePosixPath, source: str) -> Iterator[PurePosixPath]:
    """Yield the files that a module's relative imports name, and those of its packages."""
    yield from (folder / "__init__.py" for folder in module.parents)
    for dots, name, first in _RELATIVE_IMPORT.findall(source):
        yield module.parents[len(dots) - 1] / f"{(name or first).replace('.', '/')}.py"


class Exports(NamedTuple):
    """A package's public names, and the statements that import from its runtime."""

    names: list[str]
    imports: list[str]


def exports(
    layers: Iterable[Layer | GraphLayer | FramedLayer],
    reserved: Collection[str],
    helpers: Mapping[str, Collection[str]],
    private: Iterable[tuple[str, str]],
) -> Exports:
    """Offer the runtime's helpers, by module, but for those whose name a layer has taken.

    Only the `reserved` names are refused, and no name may join them: stored specs must build.
    `private` lists the (module, name) that the package's own code needs, as `_name`.
    """
    taken = set()
    for layer in layers:
        if layer.name in reserved:
            layer.place.fail(
                f"every package has its own {layer.name}, so a layer cannot take that name. "
                f"Try 'My{layer.name}'."
            )
        taken.add(layer.name)
    offered = [
        (module, name) for module in helpers for name in helpers[module] if name not in taken
    ]
    clauses = [(module, name, name) for module, name in offered]
    clauses += [(module, name, f"{name} as _{name}") for module, name in private]
    clauses.sort(key=lambda clause: (clause[0], _import_order(clause[1])))
    statements: dict[tuple[str, str], list[str]] = {}
    for module, name, clause in clauses:  # an alias has a statement to itself, as ruff wants
        statements.setdefault((module, "" if clause == name else clause), []).append(clause)
    names = {*reserved, *taken, *(name for _, name in offered)}
    return Exports(
        sorted(names, key=lambda name: (_kind_of(name), _natural(name))),
        [_statement(module, names) for (module, _), names in statements.items()],
    )


def _kind_of(name: str) -> int:
    """Constants come first, then classes, and then functions."""
    return 0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(MAX_NAME), name)


def _import_order(name: str) -> tuple[int, str]:
    return _kind_of(name), _natural(name.lower())


def _statement(module: str, names: list[str]) -> str:
    start = f"from .{_RUNTIME}.{module} import "
    if len(line := start + ", ".join(names)) <= _LINE_LENGTH:
        return line
    return start + "(\n" + "".join(f"    {name},\n" for name in names) + ")"
