"""Domains turn a spec into groupoids. Each folder here is one value of `domain.type`."""

import importlib
import pkgutil

from ..spec import Spec
from .model import GraphModel, Layer, Model

__all__ = ["GraphModel", "Layer", "Model", "describe", "domain_types"]


def domain_types() -> list[str]:
    """List the values that `domain.type` may have."""
    return [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]


def describe(spec: Spec) -> Model | GraphModel:
    """Let the spec's domain read its keys and describe each layer's groupoid."""
    pairs = spec.domain.pairs("a mapping such as {type: grid, group: D4}")
    given = [value for key, value in pairs if key.text().casefold() == "type"]
    if not given:
        found = ", ".join(repr(key.text()) for key, _ in pairs) or "no keys"
        spec.domain.fail(f"missing key 'type'; found {found}. Add, say, 'type: grid'.")
    domain = importlib.import_module(f"{__name__}.{given[0].choice('type', domain_types())}")
    model: Model | GraphModel = domain.describe(spec)
    return model
