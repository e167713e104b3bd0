"""Render every file of a grid package, in memory."""

from collections.abc import Sequence

from ..domains import Model
from ..runtime.plan import Feature, LayerPlan
from ..solver import Solution
from .assembly import PENDING, Package, assemble, exports
from .butterflies import Names
from .literals import literal
from .numba_source import numba_source
from .templates import render
from .triton_source import triton_source

HELPERS = ("BatchNorm", "FieldType", "GroupPool")
"""What a package offers besides its layers."""


def render_package(
    model: Model, solutions: Sequence[Solution], plans: Sequence[LayerPlan]
) -> Package:
    """Render a package that needs only torch and numpy, and numba or Triton for speed."""
    names = Names()
    variables = [names.new(plan.name, "plan").upper() for plan in plans]
    programs = [program for plan in plans for program in (plan.forward, plan.adjoint)]
    files = {
        "__init__.py": render(
            "torch/layers.py.j2",
            model=model,
            layers=list(zip(solutions, plans, variables, strict=True)),
            exports=exports(model.layers, HELPERS),
            digest=PENDING,
        ),
        "_plans.py": _plans_source(dict(zip(variables, plans, strict=True)), names),
        "_numba.py": numba_source(programs, PENDING),
        "_triton.py": triton_source(programs, PENDING),
    }
    return assemble(model.name, files)


def _plans_source(plans: dict[str, LayerPlan], names: Names) -> str:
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
    return render("package/plans.py.j2", definitions=definitions)
