"""What the check needs to know about a domain."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from torch import Tensor, nn

from .tracing import Step

Group = frozenset[Hashable]


class Motion(NamedTuple):
    """One way for a tensor to follow the symmetries.

    `move(x, symmetry)` raises a ValueError for a tensor or a symmetry that it does not suit.
    """

    name: str
    move: Callable[[Tensor, Any], Tensor]


INVARIANT = Motion("invariant", lambda x, symmetry: x)


class Domain:
    """An adapter for one check. A symmetry is any hashable name that its motions understand.

    Args:
        steps: A run of the model.
        inputs: The tensors and the other objects that the model was given.
        kinds: The types that the user stated, and then those of the layers, as they ran.

    Attributes:
        channel_axis: Where tensors of different types can be joined.
        varies_inputs: Whether the model takes other values than the given ones.
        moves_only_tensors: Whether a check shows nothing if no input tensor changes.
        causes: (pattern, text) for the names of steps, in lower case and without underscores.
        constant_cause: Why a step that combines the data with a constant breaks the symmetry.
    """

    channel_axis: int
    varies_inputs = True
    moves_only_tensors = False
    causes: Sequence[tuple[str, str]]
    constant_cause: str

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        raise NotImplementedError

    def group(self, kind: Any) -> Group:
        """Return the symmetries that a type has."""
        raise NotImplementedError

    def waived(self, step: Step) -> Group:
        """Return the symmetries that a step may give up without a restriction."""
        return frozenset()

    def posed(self, model: nn.Module, symmetry: Any) -> AbstractContextManager[Any]:
        """Prepare the model for a run on moved inputs."""
        return nullcontext()

    def generators(self, group: Group) -> list[Hashable]:
        """Return the symmetries to try."""
        return list(group)

    def describe(self, group: Group) -> str:
        """Name a group, to follow the word "under"."""
        raise NotImplementedError

    def motions(self, kind: Any) -> list[Motion]:
        """Return how each tensor of a type moves."""
        raise NotImplementedError

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield the ways in which an unknown tensor might move, other than not at all."""
        raise NotImplementedError

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Return how an input of no stated type moves, given the first typed step that it feeds."""
        raise NotImplementedError

    def moved(self, value: Any, symmetry: Any) -> Any:
        """Move an input that is no tensor."""
        return value
