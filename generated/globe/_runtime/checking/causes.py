"""Say why a step probably breaks the symmetry."""

import re

from torch import Tensor, nn

from .comparison import JOINS, Comparison
from .domain import INVARIANT
from .tracing import Step

_RANDOM = (
    r"dropout|droppath|bernoulli|rand|rrelu",
    "it draws random numbers that do not move with the input. Use FieldDropout or drop only "
    "invariant features, or pass training=False if the symmetry need only hold in eval mode.",
)
_ARITHMETIC = r"^[ri]?(add|sub|mul|div|truediv|where|maskedfill|addcmul|cat|concat|concatenate)$"


def diagnose(step: Step, comparison: Comparison) -> tuple[Step, str]:
    """Return the step to blame for the first one that is broken, and the likely cause."""
    failures = [run.error for run in comparison.moved.values() if step.key not in run.steps]
    if step.is_typed and (mismatch := _mismatch(step, comparison)):
        return mismatch
    cause = _by_name(step, comparison)
    if failures and failures[0]:
        cause += f" On a moved input the model raised {failures[0]!r}."
    elif failures:
        cause = "it does not run on a moved input, so a branch before it depends on the pose."
    return step, cause


def _mismatch(step: Step, comparison: Comparison) -> tuple[Step, str] | None:
    """Find out whether a typed layer was given something else than its `in_type`."""
    domain, kind = comparison.domain, step.module.in_type
    if not comparison.groups[step] <= domain.group(kind):
        return step, (
            f"it has only {domain.describe(domain.group(kind))}, and its input has more. Put "
            "Restrict before it, or state an in_type of the smaller one."
        )
    for given, motion in zip(step.parents, domain.motions(kind), strict=False):
        if not comparison.follows(given, motion):
            found = comparison.fit(given).motion
            source = given
            while same := [p for p in source.parents if comparison.fit(p).motion is found]:
                source = same[0]
            if source.name in JOINS and " | " in found.name:
                if INVARIANT.name in found.name.split(" | "):
                    return source, domain.constant_cause
                return source, (
                    f"it joins different features, {found.name}, which {step.path or step.name} "
                    f"then reads as {kind}. Give each its own layer, and add the results."
                )
            cure = " Put Restrict before it." if domain.waived(step) else ""
            return step, (
                f"it expects {kind}, but is fed another feature with as many channels: "
                f"{found.name}.{cure}"
            )
    return None


def _by_name(step: Step, comparison: Comparison) -> str:
    domain, name = comparison.domain, step.name.lower().replace("_", "")
    if step.is_typed:
        return f"its input is in order, but its output does not move as {step.module.out_type}."
    if isinstance(step.module, nn.PReLU) and step.module.num_parameters == 1:
        name = "relu"
    if re.search(_ARITHMETIC, name):
        if any(isinstance(other, Tensor) and other.numel() > 1 for other in step.others):
            return domain.constant_cause
        names = dict.fromkeys(comparison.fit(parent).motion.name for parent in step.parents)
        if len(names) > 1:
            return f"it combines tensors that move differently: {' and '.join(names)}."
    for pattern, cause in (_RANDOM, *domain.causes):
        if re.search(pattern, name):
            return cause
    return (
        "its input follows the symmetry, and nothing from here to the output does. If it only "
        "rearranges the tensor, the fault is in a step that follows."
    )
