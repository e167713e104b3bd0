"""The commands, as Python functions. Each takes a spec as a path or as a mapping."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from .domains import GraphModel, Model, domain_types
from .emit import differences, import_package, render, write_package
from .errors import KernelgenError, StaleError
from .groupoid_pipeline import GroupoidCompilation
from .pipeline import Compilation, Compiled, compile_spec
from .report import Report, Summary
from .report.files import IMAGE_SUFFIXES, PAGE_SUFFIXES, destination, write_whole
from .report.groupoids import GroupoidReport
from .spec import Source
from .spec.values import advice, quoted
from .trials.results import Benchmark, Verification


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
    names = _layer_names(compilation, layer)
    if isinstance(compilation, Compilation):
        report: Summary = Report(compilation, names)
    elif isinstance(compilation, GroupoidCompilation):
        report = GroupoidReport(compilation, names)
    else:
        from .report.graphs import GraphReport

        report = GraphReport(compilation, names, width)
    if classes:
        report.choose(classes)
    if image_path:
        write_whole(image_path, report.image(image_path.suffix[1:].lower()))
    if page_path:
        write_whole(page_path, report.html().encode())
    return report


def verify(spec: Source, layer: str | None = None) -> Verification:
    """Check symmetry, gradients and the back ends' agreement on this machine's devices."""
    model, package, classes = _layers(spec, layer)
    if isinstance(model, GraphModel):
        from .trials.graphs import verify_graph_layers

        return verify_graph_layers(model, package, classes)
    if model.domain == "icosahedral":
        from .trials.icosahedral import verify_icosahedral_layers

        return verify_icosahedral_layers(classes)
    if model.domain == "groupoid":
        from .trials.groupoids import verify_groupoid_layers

        return verify_groupoid_layers(package, classes)
    from .trials.steerable import measure_inexact
    from .trials.verification import verify_layers

    return replace(verify_layers(classes), inexact=measure_inexact(model.layers, classes))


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
    model, package, classes = _layers(spec, layer)
    if isinstance(model, GraphModel):
        from .trials.graphs import bench_graph_layers

        return bench_graph_layers(model, package, classes, fields, batch, device, dtype)
    if model.domain == "icosahedral":
        from .trials.icosahedral import bench_icosahedral_layers

        return bench_icosahedral_layers(classes, fields, batch, level, device, dtype)
    if model.domain == "groupoid":
        from .trials.groupoids import bench_groupoid_layers

        return bench_groupoid_layers(package, classes, fields, batch, size, device, dtype)
    from .trials.benchmark import bench_layers

    return bench_layers(classes, fields, batch, size, device, dtype)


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


def _layers(spec: Source, chosen: str | None) -> tuple[Model | GraphModel, ModuleType, list[type]]:
    compilation = compile_spec(spec)
    names = _layer_names(compilation, chosen)
    package = _import(compilation)
    return compilation.model, package, [getattr(package, name) for name in names]


def _import(compilation: Compiled) -> ModuleType:
    return import_package(compilation.package(), compilation.meaning)
