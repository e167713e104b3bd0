"""Render every file of a package of points or meshes, in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from ..domains.framed import FramedModel
from ..runtime.framed.plan import FramedPlan, Kernel
from .assembly import PENDING, Package, assemble, exports
from .butterflies import Names
from .edge_arithmetic import EdgeLibrary
from .edge_triton import triton_source
from .literals import definitions_source
from .templates import render


class _Surface(NamedTuple):
    """What a domain's packages import from the runtime, by module."""

    private: tuple[tuple[str, str], ...]
    helpers: dict[str, tuple[str, ...]]


_SURFACES = {
    "points": _Surface(
        (("framed.points", "PointConv"), ("framed.geometry", "geometry_of")),
        {
            "checking.points": ("check_equivariance",),
            "drawing.points": ("draw_filters",),
            "framed.e3nn": ("from_e3nn",),
            "framed.fields": ("FieldType", "cat"),
        },
    ),
    "mesh": _Surface(
        (("mesh.layers", "MeshConv"), ("mesh.prepared", "mesh_of")),
        {
            "checking.meshes": ("check_equivariance",),
            "drawing.meshes": ("draw_filters",),
            "mesh.fields": ("FieldType",),
            "mesh.prepared": ("Mesh", "batch"),
            "network.nonlinearities": ("FieldDropout", "Gate", "NormNonlinearity"),
            "network.sample_norms": ("GroupNorm", "LayerNorm"),
            "normalisation": ("BatchNorm",),
            "pooling": ("GroupPool",),
        },
    ),
}
_RESERVED = ("prepare",)


def render_framed_package(model: FramedModel, plans: Sequence[FramedPlan]) -> Package:
    """Render a package that needs only torch and numpy, and numba or Triton for speed."""
    names, surface, space = Names(), _SURFACES[model.domain], plans[0].space
    variables = {names.new(plan.name, "plan").upper(): plan for plan in plans}
    kernels = [kernel for plan in plans for kernel in (plan.kernel, plan.carry)]
    private = (*surface.private, ("framed.layers", "Backends"))
    files = {
        "__init__.py": render(
            f"framed/{model.domain}.py.j2",
            model=model,
            plans=variables,
            exports=exports(model.layers, _RESERVED, surface.helpers, private),
            digest=PENDING,
        ),
        "_plans.py": definitions_source({"SPACE": space, **variables}, {id(space): "SPACE"}),
        "_numba.py": _numba_source(kernels),
        "_triton.py": triton_source(kernels),
    }
    return assemble(model.name, files)


def _numba_source(kernels: Sequence[Kernel]) -> str:
    library = EdgeLibrary(Names(), "0.0")
    tables = {kernel.name: library.arithmetic(kernel) for kernel in kernels}
    return render("framed/numba.py.j2", functions=library.functions, kernels=tables, digest=PENDING)
