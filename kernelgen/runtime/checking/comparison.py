"""Compare a run with runs on moved inputs, and follow a broken output back to its origin."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .domain import INVARIANT, Domain, Group, Motion
from .tracing import Step, Trace

JOINS = ("cat", "concat", "concatenate")

_LEAST_RESPONSE = 1e-5
"""An output that changes less with the input, such as a saturated softmax, could hide a fault."""


class Fit(NamedTuple):
    """The motion that a step follows best, and the greatest error under it."""

    motion: Motion
    error: float


def relative_error(found: Tensor, expected: Tensor) -> float:
    """Return the greatest difference, as a share of the greatest finite entry."""
    if found.shape != expected.shape:
        return inf
    differs = (found != expected) & ~(found.isnan() & expected.isnan())
    if not differs.any():
        return 0.0
    both = torch.stack([found, expected]) * 1.0
    scale = both.abs().nan_to_num(0, 0).max()
    return float(((both[0] - both[1])[differs].abs().max() / scale).nan_to_num(inf, inf))


def groups_of(steps: Sequence[Step], domain: Domain, whole: Group) -> dict[Step, Group]:
    """Return the symmetries that each step should keep: fewer, after a restriction."""
    groups: dict[Step, Group] = {}
    for step in steps:
        group = whole.intersection(*(groups[parent] for parent in step.parents))
        group -= domain.waived(step)
        if step.is_typed and _restricts(step, domain):
            group &= domain.group(step.module.out_type)
        groups[step] = group
    return groups


def _restricts(step: Step, domain: Domain) -> bool:
    return domain.group(step.module.out_type) < domain.group(step.module.in_type)


def _rearranges(step: Step) -> bool:
    if len(step.parents) != 1:
        return False
    before, after = (s.value.flatten().double().sort().values for s in (step.parents[0], step))
    return torch.equal(before, after)


class Comparison:
    """The runs of one mode: `base`, one for each symmetry, and perhaps one on other inputs.

    Only the outputs decide, since a correct model may pass through layouts that no motion fits.
    """

    def __init__(
        self,
        domain: Domain,
        base: Trace,
        moved: Mapping[Hashable, Trace],
        other: Trace | None,
        groups: Mapping[Step, Group],
        tolerance: float,
    ) -> None:
        self.domain, self.base, self.moved, self.groups = domain, base, moved, groups
        self._other, self._tolerance = other, tolerance
        self._fits: dict[Step, Fit] = {}
        self._generators = cache(domain.generators)

    def state(self, step: Step, motion: Motion) -> None:
        """Hold a step to one motion."""
        self._fits[step] = Fit(motion, self.error(step, motion))

    def error(self, step: Step, motion: Motion) -> float:
        """Return how far a step is from following a motion."""
        errors = [0.0]
        for symmetry in self._generators(self.groups[step]):
            twin = self.moved[symmetry].steps.get(step.key)
            try:
                expected = motion.move(step.value, symmetry)
            except ValueError:
                return inf
            errors.append(inf if twin is None else relative_error(twin.value, expected))
        return max(errors)

    def follows(self, step: Step, motion: Motion) -> bool:
        """Tell whether a step moves so."""
        return self.error(step, motion) <= self._tolerance

    def fit(self, step: Step) -> Fit:
        """Return the first motion that a step follows, or else the closest."""
        if step not in self._fits:
            best = Fit(INVARIANT, inf)
            for motion in self._candidates(step):
                if (error := self.error(step, motion)) < best.error:
                    best = Fit(motion, error)
                if error <= self._tolerance:
                    break
            self._fits[step] = best
        return self._fits[step]

    def is_sound(self, step: Step) -> bool:
        """Tell whether a step follows some motion."""
        return self.fit(step).error <= self._tolerance

    def origin(self) -> Step | None:
        """Return the first step from which an unbroken chain of faults leads to an output."""
        steps = list(self.base.steps.values())
        judged, hidden, first = set(self.base.outputs), set(), None
        for step in steps:  # in order, so that each finds its parents' motions
            self.fit(step)
            if step.is_typed and (_restricts(step, self.domain) or self.domain.waived(step)):
                judged.update(step.parents)  # the outputs cannot speak for the larger group
        for step in reversed(steps):
            if step in hidden and step not in judged and _rearranges(step):
                hidden.update(step.parents)
            elif step in judged or step in hidden:
                if not self.is_sound(step):
                    first = step
                    judged.update(step.parents)
                elif self._is_blind(step):
                    hidden.update(step.parents)
        return first

    def _is_blind(self, step: Step) -> bool:
        if not step.value.is_floating_point():
            return True
        twin = self._other.steps.get(step.key) if self._other else None
        return twin is not None and relative_error(twin.value, step.value) < _LEAST_RESPONSE

    def _candidates(self, step: Step) -> Iterator[Motion]:
        if step.is_typed and step.part < len(own := self.domain.motions(step.module.out_type)):
            yield own[step.part]
            return
        inherited = [self.fit(parent).motion for parent in step.parents]
        yield INVARIANT
        yield from (
            motion
            for motion, parent in zip(inherited, step.parents, strict=True)
            if parent.value.shape == step.value.shape
        )
        yield from self.domain.guesses(step.value)
        yield from inherited
        if step.name in JOINS:
            yield self._joined(step.parents, inherited)

    def _joined(self, parts: Sequence[Step], motions: Sequence[Motion]) -> Motion:
        axis, shapes = self.domain.channel_axis, [part.value.shape for part in parts]

        def move(x: Tensor, symmetry: Any) -> Tensor:
            at = axis if -x.dim() <= axis < x.dim() else -1
            sizes = [shape[at] for shape in shapes if len(shape) == x.dim() > 0]
            if len(sizes) < len(shapes) or sum(sizes) != x.shape[at]:
                raise ValueError("other channels")
            moved = [m.move(y, symmetry) for m, y in zip(motions, x.split(sizes, at), strict=True)]
            if len({y.movedim(at, 0).shape[1:] for y in moved}) > 1:
                raise ValueError("parts that move apart")
            return torch.cat(moved, at)

        return Motion(" | ".join(motion.name for motion in motions), move)
