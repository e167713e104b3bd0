"""The commands, as Python functions. Each takes a spec as a path or as a mapping."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from .domains import domain_types
from .emit import differences, import_package, render, write_package
from .errors import KernelgenError, StaleError
from .pipeline import Compilation, compile_spec
from .report import Report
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


def inspect(spec: Source, layer: str | None = None) -> Report:
    """Describe the classes and the weight sharing of every layer, or of one."""
    compilation = compile_spec(spec)
    return Report(compilation, _layer_names(compilation, layer))


def verify(spec: Source, layer: str | None = None) -> Verification:
    """Check symmetry, gradients and the back ends' agreement on this machine's devices."""
    from .trials.verification import verify_layers

    return verify_layers(_layer_classes(spec, layer))


def bench(
    spec: Source,
    layer: str | None = None,
    *,
    fields: Sequence[int] | None = None,
    batch: int | None = None,
    size: int = 32,
    device: str | None = None,
    dtype: str = "float32",
) -> Benchmark:
    """Time the layers against `conv2d` of the same dense shape, on a GPU if there is one."""
    from .trials.benchmark import bench_layers

    return bench_layers(_layer_classes(spec, layer), fields, batch, size, device, dtype)


def init(domain: str = "grid") -> str:
    """Return a commented starter spec."""
    if domain.casefold() not in domain_types():
        raise KernelgenError(f"unknown type {quoted(domain)}. {advice(domain, domain_types())}")
    return render(f"specs/{domain.casefold()}.yaml")


def _layer_names(compilation: Compilation, chosen: str | None) -> list[str]:
    names = [plan.name for plan in compilation.plans]
    if chosen is not None and chosen not in names:
        raise KernelgenError(f"the spec has no layer {quoted(chosen)}. {advice(chosen, names)}")
    return names if chosen is None else [chosen]


def _layer_classes(spec: Source, chosen: str | None) -> list[type]:
    compilation = compile_spec(spec)
    names = _layer_names(compilation, chosen)
    package = _import(compilation)
    return [getattr(package, name) for name in names]


def _import(compilation: Compilation) -> ModuleType:
    meaning = [(p.name, p.source.name, p.target.name, p.fingerprint) for p in compilation.plans]
    return import_package(compilation.package(), repr((compilation.model.group, meaning)))
