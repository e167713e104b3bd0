"""Points in space or in the plane, under all rotations."""

from ...spec import Spec
from ..framed import FramedModel, describe_framed


def describe(spec: Spec) -> FramedModel:
    """Read a points spec."""
    return describe_framed(spec, "points", ("O3", "SO3", "O2", "SO2"))
