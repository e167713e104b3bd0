"""Render every file of a package, in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import runtime
from ..domains import Model
from ..runtime.plan import Feature, LayerPlan
from ..solver import Solution
from .butterflies import Names
from .literals import literal
from .numba_source import numba_source
from .templates import render
from .triton_source import triton_source

HELPERS = ("BatchNorm", "FieldType", "GroupPool")
"""What a package offers besides its layers."""

_PENDING = "digest to come"


@dataclass(frozen=True)
class Package:
    """A package's files by their relative paths, and a digest of them all."""

    name: str
    digest: str
    files: dict[str, str]


def render_package(
    model: Model, solutions: Sequence[Solution], plans: Sequence[LayerPlan]
) -> Package:
    """Render a package that needs only torch and numpy, and numba or Triton for speed."""
    for layer in model.layers:
        if layer.name in HELPERS:
            layer.place.fail(
                f"every package has its own {layer.name}, so a layer cannot take that name. "
                f"Try 'My{layer.name}'."
            )
    names = Names()
    variables = [names.new(plan.name, "plan").upper() for plan in plans]
    programs = [program for plan in plans for program in (plan.forward, plan.adjoint)]
    files = {
        "__init__.py": render(
            "torch/layers.py.j2",
            model=model,
            layers=list(zip(solutions, plans, variables, strict=True)),
            exports=sorted([*HELPERS, *(plan.name for plan in plans)]),
            digest=_PENDING,
        ),
        "_plans.py": _plans_source(dict(zip(variables, plans, strict=True)), names),
        "_numba.py": numba_source(programs, _PENDING),
        "_triton.py": triton_source(programs, _PENDING),
    }
    folder = Path(runtime.__file__).parent
    for path in folder.rglob("*.py"):
        files[f"_runtime/{path.relative_to(folder).as_posix()}"] = path.read_text(encoding="utf-8")
    ordered = sorted(files.items())
    digest = hashlib.sha256("\0".join(map("\0".join, ordered)).encode()).hexdigest()[:16]
    return Package(model.name, digest, {n: text.replace(_PENDING, digest) for n, text in ordered})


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
