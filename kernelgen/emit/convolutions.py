"""Render every file of a package of convolutions, in memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..domains import Model
from ..runtime.plan import Feature, LayerPlan, Program
from ..runtime.steerable.plan import SteerablePlan
from ..solver import Solution
from .assembly import PENDING, Package, assemble, exports
from .butterflies import Names
from .literals import definitions_source
from .numba_source import numba_source
from .templates import render
from .triton_source import triton_source


class _Surface(NamedTuple):
    """What a domain's packages import from the runtime, by module, and call things."""

    layer: tuple[str, str]
    window: tuple[str, str]
    helpers: dict[str, tuple[str, ...]]
    reserved: tuple[str, ...]
    space: str
    shape: str


_COMMON = {
    "checking.fields": ("check_equivariance",),
    "exporting.plain": ("to_plain",),
    "network.nonlinearities": ("FieldDropout", "Gate", "NormNonlinearity"),
    "network.sample_norms": ("GroupNorm", "LayerNorm"),
    "normalisation": ("BatchNorm",),
    "pooling": ("GroupPool",),
}
# These two lists are closed. A layer that has the name of any other helper hides it.
_RESERVED = "BatchNorm", "FieldType", "GroupPool"
_RESERVED_ON_SPHERES = (
    *("AvgPool", "MaxPool", "Upsample"),
    *("draw", "faces", "frames", "from_image", "to_image", "vertices"),
)
_FLAT_HELPERS = {
    "drawing.grids": ("draw_filters",),
    "importing.escnn": ("from_escnn", "to_escnn"),
    "network.restriction": ("Restrict",),
    **_COMMON,
}
_GRID_HELPERS = {
    "network.pools": ("AvgPool", "GlobalPool", "MaxPool"),
    "network.upsampling": ("Upsample",),
    **_FLAT_HELPERS,
}
_SQUARE = _Surface(
    ("convolution", "GridConv"),
    ("windows", "Window"),
    {**_GRID_HELPERS, "fields": ("FieldType",)},
    _RESERVED,
    "on the grid",
    "batch, {}, height, width",
)
_SURFACES = {
    "line": _SQUARE._replace(space="on a line", shape="batch, {}, length"),
    "square": _SQUARE,
    "cubic": _SQUARE._replace(shape="batch, {}, depth, height, width"),
    "hexagonal": _SQUARE._replace(
        layer=("hexagonal", "HexagonalConv"),
        helpers={**_GRID_HELPERS, "hexagonal": ("FieldType",)},
        space="on the hexagonal grid",
    ),
    "group": _SQUARE._replace(
        layer=("linear", "GroupLinear"),
        window=("linear", "point_window"),
        helpers={**_FLAT_HELPERS, "linear": ("FieldType",)},
        space="with no space",
        shape="..., {}",
    ),
    "icosahedral": _Surface(
        ("icosahedral.convolution", "IcosahedralConv"),
        ("icosahedral.charts", "ChartWindow"),
        {
            "drawing.icosahedral": ("draw_filters",),
            "icosahedral.fields": ("FieldType",),
            "icosahedral.resampling": ("AvgPool", "MaxPool", "Upsample"),
            "icosahedral.sphere": ("draw", "faces", "frames", "from_image", "to_image", "vertices"),
            "network.pools": ("GlobalPool",),
            **_COMMON,
        },
        (*_RESERVED, *_RESERVED_ON_SPHERES),
        "on the icosahedral grid",
        "batch, {}, vertices",
    ),
}


def render_package(
    model: Model, solutions: Sequence[Solution], plans: Sequence[LayerPlan]
) -> Package:
    """Render a package that needs only torch and numpy, and numba or Triton for speed."""
    names, surface = Names(), _SURFACES[model.kind]
    if any(isinstance(plan, SteerablePlan) for plan in plans):
        surface = surface._replace(layer=("steerable.convolution", "SteerableConv"))
    private = surface.layer, surface.window, ("operators", "Operators")
    variables = [names.new(plan.name, "plan").upper() for plan in plans]
    files = {
        "__init__.py": render(
            "torch/layers.py.j2",
            model=model,
            layers=list(zip(solutions, plans, variables, strict=True)),
            exports=exports(model.layers, surface.reserved, surface.helpers, private),
            surface=surface,
            digest=PENDING,
        ),
        **kernel_files(dict(zip(variables, plans, strict=True)), names, (), {}),
    }
    return assemble(model.name, files)


def kernel_files(
    plans: dict[str, LayerPlan],
    names: Names,
    more_features: Sequence[Feature],
    wholes: Mapping[str, object],
) -> dict[str, str]:
    """Render plans by their variables, and their kernels. `wholes` are made of those plans."""
    smallest = [plan.restriction.plan if plan.restriction else plan for plan in plans.values()]
    return {
        "_plans.py": _plans_source(plans, names, more_features, wholes),
        "_numba.py": numba_source(_programs([*plans.values(), *smallest]), PENDING),
        "_triton.py": triton_source(_programs(smallest), PENDING),
    }


def _programs(plans: Sequence[LayerPlan]) -> list[Program]:
    return list(dict.fromkeys(program for p in plans for program in (p.forward, p.adjoint)))


def _plans_source(
    plans: dict[str, LayerPlan],
    names: Names,
    more_features: Sequence[Feature],
    wholes: Mapping[str, object],
) -> str:
    """Print each distinct feature once, and then the plans, a subgroup's before its layer's."""
    features: dict[Feature, str] = {}
    ordered: dict[str, LayerPlan] = {}
    variables: dict[int, str] = {}
    for variable, plan in plans.items():
        if plan.restriction is not None:
            inner = plan.restriction.plan
            ordered[name := names.new(inner.name, "plan").upper()] = inner
            variables[id(inner)] = name
        ordered[variable] = plan
    ends = [end for plan in ordered.values() for end in (plan.source, plan.target)]
    for feature in (*more_features, *ends):
        if feature not in features:
            features[feature] = names.new(*(s.name for s in feature.summands[:4])).upper()
        variables[id(feature)] = features[feature]
    values = {**{name: feature for feature, name in features.items()}, **ordered, **wholes}
    return definitions_source(values, variables)
