"""Complete a package with the runtime that it imports, and name it by a digest."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .. import runtime
from ..domains.model import GraphLayer, Layer

PENDING = "digest to come"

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


def exports(layers: Iterable[Layer | GraphLayer], helpers: Collection[str]) -> list[str]:
    """Return a package's public names, or refuse a layer that has a helper's."""
    for layer in layers:
        if layer.name in helpers:
            layer.place.fail(
                f"every package has its own {layer.name}, so a layer cannot take that name. "
                f"Try 'My{layer.name}'."
            )
    return sorted([*helpers, *(layer.name for layer in layers)])
