"""Render every file of a package of convolutions, in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from ..domains import Model
from ..runtime.plan import Feature, LayerPlan
from ..solver import Solution
from .assembly import PENDING, Package, assemble, exports
from .butterflies import Names
from .literals import literal
from .numba_source import numba_source
from .templates import render
from .triton_source import triton_source


class _Surface(NamedTuple):
    """What a domain's packages import from the runtime, by module, and call things."""

    layer: tuple[str, str]
    window: tuple[str, str]
    helpers: dict[str, tuple[str, ...]]
    reserved: tuple[str, ...]
    plans: dict[str, tuple[str, ...]]
    space: str
    axes: str


_PLAN_PARTS = "Block", "Butterfly", "Program", "Slot", "Sparse", "Summand"
_COMMON = {
    "checking.fields": ("check_equivariance",),
    "normalisation": ("BatchNorm",),
    "pooling": ("GroupPool",),
}
# These two lists are closed. A layer that has the name of any other helper hides it.
_RESERVED = "BatchNorm", "FieldType", "GroupPool"
_RESERVED_ON_SPHERES = (
    *("AvgPool", "MaxPool", "Upsample"),
    *("draw", "faces", "frames", "from_image", "to_image", "vertices"),
)
_SURFACES = {
    "grid": _Surface(
        ("convolution", "GridConv"),
        ("windows", "Window"),
        {"drawing.grids": ("draw_filters",), "fields": ("FieldType",), **_COMMON},
        _RESERVED,
        {"plan": tuple(sorted([*_PLAN_PARTS, "Feature", "LayerPlan"]))},
        "grid",
        "height, width",
    ),
    "icosahedral": _Surface(
        ("icosahedral.convolution", "IcosahedralConv"),
        ("icosahedral.charts", "ChartWindow"),
        {
            "drawing.icosahedral": ("draw_filters",),
            "icosahedral.fields": ("FieldType",),
            "icosahedral.resampling": ("AvgPool", "MaxPool", "Upsample"),
            "icosahedral.sphere": ("draw", "faces", "frames", "from_image", "to_image", "vertices"),
            **_COMMON,
        },
        (*_RESERVED, *_RESERVED_ON_SPHERES),
        {"icosahedral.plan": ("CorneredFeature", "IcosahedralPlan"), "plan": _PLAN_PARTS},
        "icosahedral grid",
        "vertices",
    ),
}


def render_package(
    model: Model, solutions: Sequence[Solution], plans: Sequence[LayerPlan]
) -> Package:
    """Render a package that needs only torch and numpy, and numba or Triton for speed."""
    names, surface = Names(), _SURFACES[model.domain]
    private = surface.layer, surface.window, ("operators", "Operators")
    variables = [names.new(plan.name, "plan").upper() for plan in plans]
    programs = [program for plan in plans for program in (plan.forward, plan.adjoint)]
    files = {
        "__init__.py": render(
            "torch/layers.py.j2",
            model=model,
            layers=list(zip(solutions, plans, variables, strict=True)),
            exports=exports(model.layers, surface.reserved, surface.helpers, private),
            surface=surface,
            digest=PENDING,
        ),
        "_plans.py": _plans_source(dict(zip(variables, plans, strict=True)), names, surface),
        "_numba.py": numba_source(programs, PENDING),
        "_triton.py": triton_source(programs, PENDING),
    }
    return assemble(model.name, files)


def _plans_source(plans: dict[str, LayerPlan], names: Names, surface: _Surface) -> str:
    """Print the plans, with each distinct feature once."""
    features: dict[Feature, str] = {}
    variables: dict[int, str] = {}
    for plan in plans.values():
        for feature in (plan.source, plan.target):
            if feature not in features:
                features[feature] = names.new(*(s.name for s in feature.summands[:4])).upper()
            variables[id(feature)] = features[feature]
    values = {**{name: feature for feature, name in features.items()}, **plans}
    definitions = {name: literal(value, variables) for name, value in values.items()}
    return render("package/plans.py.j2", definitions=definitions, imports=surface.plans)
