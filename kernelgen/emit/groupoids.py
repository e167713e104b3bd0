"""Render the package of a written groupoid, in memory."""

from collections.abc import Sequence

from ..domains import Model
from ..runtime.groupoid.plan import GroupoidPlan
from ..solver import Solution
from .assembly import PENDING, Package, assemble, exports
from .butterflies import Names
from .convolutions import _COMMON, kernel_files
from .templates import render

_RESERVED = ("batch", "prepare")
"""This list is closed. A layer that has the name of any other helper hides it."""

_HELPERS = {
    **{module: names for module, names in _COMMON.items() if module != "checking.fields"},
    "checking.groupoids": ("check_equivariance",),
    "drawing.groupoids": ("draw_filters",),
    "groupoid.fields": ("FieldType", "FieldTypes"),
    "groupoid.structure": ("Structure", "batch"),
}
_PRIVATE = (
    ("groupoid.layers", "GroupoidConv"),
    ("groupoid.inputs", "preparer"),
    ("linear", "point_window"),
    ("operators", "Operators"),
)


def render_groupoid_package(
    model: Model, solutions: Sequence[Solution], plans: Sequence[GroupoidPlan]
) -> Package:
    """Render the layers, and the kernels of a linear layer for each distinct class."""
    names = Names()
    classes = names.new("classes").upper()
    layers = {names.new(plan.name, "plan").upper(): plan for plan in plans}
    distinct = dict.fromkeys(term.plan for plan in plans for term in plan.terms)
    linear = {names.new(plan.name, "plan").upper(): plan for plan in distinct}
    features = [end for plan in plans for end in (*plan.source, *plan.target) if end]
    source = render(
        "groupoid/layers.py.j2",
        model=model,
        classes=classes,
        linear=linear,
        layers=list(zip(solutions, plans, layers, strict=True)),
        exports=exports(model.layers, _RESERVED, _HELPERS, _PRIVATE),
        digest=PENDING,
    )
    files = kernel_files(linear, names, features, {classes: plans[0].classes, **layers})
    return assemble(model.name, {"__init__.py": source, **files})
