"""Triangle meshes, under a change of each vertex's gauge."""

from ...spec import Spec
from ..framed import FramedModel, describe_framed


def describe(spec: Spec) -> FramedModel:
    """Read a mesh spec."""
    return describe_framed(spec, "mesh", ("SO2", "O2"))
