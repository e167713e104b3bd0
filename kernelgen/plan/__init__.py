"""From an exact basis to a frozen, printable program. sympy and groups stop here."""

from .circuits import Circuit, circuit
from .layers import plan_layer

__all__ = ["Circuit", "circuit", "plan_layer"]
