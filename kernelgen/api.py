"""The commands, as Python functions. Each takes a spec as a path or as a mapping."""

import os
import warnings
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple, cast

from .domains import domain_types
from .emit import differences, import_package, render, write_package
from .errors import KernelgenError, StaleError
from .pipeline import Compiled, compile_spec
from .report import Summary
from .report.files import IMAGE_SUFFIXES, PAGE_SUFFIXES, destination, write_whole
from .spec import Source
from .spec.values import advice, quoted
from .trials.results import Benchmark, Verification


class _Commands(NamedTuple):
    """A domain's functions, by name since torch and igraph are slow to import.

    Each takes the arguments that it names, of those that its command offers.
    """

    report: str
    verify: str
    bench: str


_COMMANDS = {
    "grid": _Commands(
        "report:Report", "trials.steerable:verify_grid_layers", "trials.benchmark:bench_layers"
    ),
    "group": _Commands(
        "report:Report", "trials.verification:verify_layers", "trials.benchmark:bench_layers"
    ),
    "icosahedral": _Commands(
        "report:Report",
        "trials.icosahedral:verify_icosahedral_layers",
        "trials.icosahedral:bench_icosahedral_layers",
    ),
    "graph": _Commands(
        "report.graphs:GraphReport",
        "trials.graphs:verify_graph_layers",
        "trials.graphs:bench_graph_layers",
    ),
    "groupoid": _Commands(
        "report.groupoids:GroupoidReport",
        "trials.groupoids:verify_groupoid_layers",
        "trials.groupoids:bench_groupoid_layers",
    ),
    "mesh": _Commands(
        "report.framed:FramedReport",
        "trials.meshes:verify_mesh_layers",
        "trials.meshes:bench_mesh_layers",
    ),
    "points": _Commands(
        "report.framed:FramedReport",
        "trials.points:verify_point_layers",
        "trials.points:bench_point_layers",
    ),
}


def build(
    spec: Source,
    output: str | os.PathLike[str] = "generated",
    *,
    check: bool = False,
    force: bool = False,
) -> Path:
    """Write the package `output/<name>/`, and return its path.

    With `check`, write nothing, and raise `StaleError` if the package is not up to date.
    With `force`, edited and foreign files in the way are renamed to *.bak, with a warning.
    """
    package = compile_spec(spec).package()
    folder = Path(output) / package.name
    if not check:
        for backup in write_package(package, folder, force):
            warnings.warn(f"kept your file as {backup}", stacklevel=2)
    elif found := differences(package, folder):
        raise StaleError("\n  ".join([f"{folder} is not up to date:", *found]))
    return folder


def load(spec: Source) -> ModuleType:
    """Build a package into the user's cache, and import it."""
    return _import(compile_spec(spec))


def inspect(
    spec: Source,
    layer: str | None = None,
    *,
    width: int = 64,
    classes: Sequence[int | str] | None = None,
    html: str | os.PathLike[str] | None = None,
    image: str | os.PathLike[str] | None = None,
) -> Summary:
    """Describe the classes and the weight sharing of every layer, or of one.

    For graphs, also give the weights and their memory at `width` fields in and out.
    `classes` are those to draw, by number or name. `html` and `image` name files to write.
    """
    if width < 1:
        raise KernelgenError(f"the width must be positive, got {width}.")
    page_path = None if html is None else destination(html, PAGE_SUFFIXES, spec)
    image_path = None if image is None else destination(image, IMAGE_SUFFIXES, spec)
    compilation = compile_spec(spec)
    offered = {"compilation": compilation, "layers": _layer_names(compilation, layer)}
    report: Summary = _call(_COMMANDS[compilation.model.domain].report, **offered, width=width)
    if classes:
        report.choose(classes)
    if image_path:
        write_whole(image_path, report.image(image_path.suffix[1:].lower()))
    if page_path:
        write_whole(page_path, report.html().encode())
    return report


def verify(spec: Source, layer: str | None = None) -> Verification:
    """Check symmetry, gradients and the back ends' agreement on this machine's devices."""
    commands, offered = _layers(spec, layer)
    return cast(Verification, _call(commands.verify, **offered))


def bench(
    spec: Source,
    layer: str | None = None,
    *,
    fields: Sequence[int] | None = None,
    batch: int | None = None,
    size: int | None = None,
    level: int = 4,
    device: str | None = None,
    dtype: str = "float32",
) -> Benchmark:
    """Time the layers against their dense baseline, on a GPU if there is one."""
    commands, offered = _layers(spec, layer)
    offered |= {"fields": fields, "batch": batch, "size": size, "level": level}
    return cast(Benchmark, _call(commands.bench, **offered, device_name=device, dtype=dtype))


def init(domain: str = "grid") -> str:
    """Return a commented starter spec."""
    if domain.casefold() not in domain_types():
        raise KernelgenError(f"unknown type {quoted(domain)}. {advice(domain, domain_types())}")
    return render(f"specs/{domain.casefold()}.yaml")


def _layer_names(compilation: Compiled, chosen: str | None) -> list[str]:
    names = [layer.name for layer in compilation.model.layers]
    if chosen is not None and chosen not in names:
        raise KernelgenError(f"the spec has no layer {quoted(chosen)}. {advice(chosen, names)}")
    return names if chosen is None else [chosen]


def _layers(spec: Source, chosen: str | None) -> tuple[_Commands, dict[str, Any]]:
    compilation = compile_spec(spec)
    names = _layer_names(compilation, chosen)
    package = _import(compilation)
    model, classes = compilation.model, [getattr(package, name) for name in names]
    return _COMMANDS[model.domain], {"model": model, "package": package, "classes": classes}


def _call(place: str, **offered: Any) -> Any:
    function = resolve_name(f"{__package__}.{place}")
    return function(**{name: offered[name] for name in signature(function).parameters})


def _import(compilation: Compiled) -> ModuleType:
    return import_package(compilation.package(), compilation.meaning)
