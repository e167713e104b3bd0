"""`check_equivariance`, for any domain."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .causes import diagnose
from .comparison import Comparison, groups_of
from .domain import INVARIANT, Domain, Motion
from .results import Result, Row
from .tracing import Step, Trace, first_reader, is_typed
from .values import disturb, leaves, mapped, seeded, tensors, varied, widened, working_copy


def checker(adapter: type[Domain]) -> Callable[..., Result]:
    """Return the `check_equivariance` of a domain's packages."""

    def check_equivariance(
        model: nn.Module,
        x: Any,
        *args: Any,
        in_type: Any = None,
        out_type: Any = None,
        training: bool | None = None,
        tolerance: float = 1e-9,
        verbose: bool = True,
        **kwargs: Any,
    ) -> Result:
        """Run `model(x, *args, **kwargs)` under the symmetries, and name what first breaks them.

        It runs a float64 copy whose trainable parameters are disturbed, as training would do.

        Args:
            in_type, out_type: A type or "invariant", or a list with one for each tensor. By
                default the input's is inferred, and the output may have any that the model uses.
            training: Check only this mode. By default both are checked.
            tolerance: The greatest relative error that passes.
            verbose: Print the error after each module, and the verdict.
        """
        if not isinstance(model, nn.Module):
            raise TypeError(f"check_equivariance expects an nn.Module, got {type(model).__name__}")
        if is_typed(model):
            in_type, out_type = in_type or model.in_type, out_type or model.out_type
        modes = (False, True) if training is None else (training,)
        with seeded(1), torch.inference_mode(False):
            inputs = mapped(widened, ((x, *args), kwargs))
            inputs = mapped(lambda v: v.detach() if isinstance(v, Tensor) else v, inputs)
            check = _Check(adapter, working_copy(model), inputs, in_type, out_type)
            result = check.run(modes[0], tolerance)
            if result and modes[1:] and not (later := check.run(True, tolerance)):
                result = later
        if verbose:
            print(result)
        return result

    return check_equivariance


def _listed(kinds: Any) -> list[Any]:
    return [] if kinds is None else list(kinds) if type(kinds) in (list, tuple) else [kinds]


class _Check:
    def __init__(
        self, adapter: type[Domain], model: nn.Module, inputs: Any, in_type: Any, out_type: Any
    ) -> None:
        self.model = model.eval()
        first = self._trace(inputs)
        steps = list(first.steps.values())
        stated = [k for k in (*_listed(in_type), *_listed(out_type)) if k != "invariant"]
        if strays := [kind for kind in stated if not hasattr(kind, "transform")]:
            raise TypeError(
                "check_equivariance expects a type such as conv.out_type, or 'invariant', "
                f"got {strays[0]!r}"
            )
        layers = [step.module for step in steps if step.is_typed]
        used = [kind for layer in layers for kind in (layer.in_type, layer.out_type)]
        kinds = [*(kind for kind in _listed(in_type) if kind != "invariant"), *used, *stated]
        if not kinds:
            raise ValueError(
                "check_equivariance found no layer with an in_type in this model, so it does not "
                "know the symmetry. State one, as in in_type=Lift(3, 1).in_type."
            )
        self.domain = domain = adapter(steps, leaves(inputs), kinds)
        self.group = domain.group(kinds[0])
        self.motions = self._stated("in_type", in_type, first.inputs)
        self.motions += [
            domain.input_motion(step.value, first_reader(steps, step))
            for step in first.inputs[len(self.motions) :]
        ]
        self.out_type = out_type
        self.inputs = mapped(varied, inputs) if domain.varies_inputs else inputs
        self.other = mapped(varied, inputs) if domain.varies_inputs else None
        if domain.moves_only_tensors and in_type is None and self._is_still():
            raise ValueError(
                "check_equivariance takes these inputs for scalars that no symmetry moves, so any "
                "model would pass. State how they move, as in in_type=layer.in_type."
            )
        disturb(model)

    def run(self, training: bool, tolerance: float) -> Result:
        self.model.train(training)
        domain, base = self.domain, self._trace(self.inputs)
        if any(step.value.isnan().any() for step in base.outputs):
            raise ValueError("check_equivariance cannot judge this model: its output holds NaN.")
        groups = groups_of(list(base.steps.values()), domain, self.group)
        symmetries = {g for group in set(groups.values()) for g in domain.generators(group)}
        moved = {g: self._moved_trace(g) for g in symmetries}
        other = self.other and self._trace(self.other)
        comparison = Comparison(domain, base, moved, other, groups, tolerance)
        for step, motion in zip(base.inputs, self.motions, strict=True):
            comparison.state(step, motion)
        origin = comparison.origin()
        blamed, cause = diagnose(origin, comparison) if origin else (None, None)
        expected = self._stated("out_type", self.out_type, base.outputs)
        for step, motion in zip(base.outputs, expected, strict=False):
            if blamed is None and not comparison.follows(step, motion):
                found = comparison.fit(step).motion.name
                blamed, cause = step, f"its output moves as {found}, and not as {motion.name}."
            comparison.state(step, motion)
        rows = {
            step: _row(step, comparison)
            for step in base.steps.values()
            if step.module is not None or step is blamed or step in base.outputs
        }
        return Result(
            tuple(rows.values()),
            tuple(rows[step] for step in base.outputs),
            "training" if training else "eval",
            domain.describe(self.group.intersection(*(groups[step] for step in base.outputs))),
            rows[blamed] if blamed else None,
            cause,
        )

    def _trace(self, inputs: Any) -> Trace:
        trace = Trace(self.model, inputs)
        if trace.error:
            raise trace.error
        if not any(step.value.numel() for step in trace.outputs):
            raise ValueError("check_equivariance expects a model that returns some numbers.")
        return trace

    def _stated(self, keyword: str, kinds: Any, steps: Sequence[Step]) -> list[Motion]:
        motions = [
            motion
            for kind in _listed(kinds)
            for motion in ([INVARIANT] if kind == "invariant" else self.domain.motions(kind))
        ]
        if len(motions) > len(steps):
            raise ValueError(f"{keyword} is for {len(motions)} tensors, found {len(steps)}.")
        return motions

    def _is_still(self) -> bool:
        given = tensors(self.inputs)
        tries = [tensors(self._moved(g)) for g in self.domain.generators(self.group)]
        return bool(tries) and all(
            torch.equal(a, b) for moved in tries for a, b in zip(given, moved, strict=True)
        )

    def _moved_trace(self, symmetry: Hashable) -> Trace:
        with self.domain.posed(self.model, symmetry):
            return Trace(self.model, self._moved(symmetry))

    def _moved(self, symmetry: Hashable) -> Any:
        motions = iter(self.motions)

        def move(value: Any) -> Any:
            if isinstance(value, Tensor):
                return next(motions).move(value, symmetry)
            return self.domain.moved(value, symmetry)

        return mapped(move, self.inputs)


def _row(step: Step, comparison: Comparison) -> Row:
    motion, error = comparison.fit(step)
    moves_as = motion.name if comparison.is_sound(step) else None
    return Row(step.path, step.name, moves_as, error, step.line)
