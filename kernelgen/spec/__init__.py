"""From YAML or a mapping to a checked spec in which every value knows its place."""

from .document import Source, Spec, read_spec
from .values import Value

__all__ = ["Source", "Spec", "Value", "read_spec"]
