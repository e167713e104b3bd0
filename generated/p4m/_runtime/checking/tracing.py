"""Run a model, and record each tensor that it makes from its inputs, in modules or between them."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .values import leaves, mapped, seeded, tensors, widened

_LIBRARIES = f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[1]}{os.sep}"
_RUNTIME = __name__.removesuffix("checking.tracing")
_NARROWING = Tensor.float, Tensor.half, Tensor.bfloat16
_LEAST_DROPOUT = 0.5
"""A low rate might drop nothing in a small run, and so pass."""


@dataclass(eq=False)
class Step:
    """One tensor, and the module or the function that gave it.

    Attributes:
        key: Finds the same step in another run.
        part: The tensor's place among the results.
        parents: The steps that it was computed from.
        others: The remaining arguments.
        line: Where a function was called.
    """

    key: tuple[str, str, int]
    value: Tensor
    parents: list["Step"] = field(default_factory=list)
    others: list[Any] = field(default_factory=list)
    module: Any = None
    part: int = 0
    line: str = ""

    @property
    def path(self) -> str:
        """The module's name in the model, or that of the module that called the function."""
        return self.key[0]

    @property
    def name(self) -> str:
        """The module's class, or the function."""
        return self.key[1]

    @property
    def is_typed(self) -> bool:
        """Whether a module with field types gave it."""
        return is_typed(self.module)


def is_typed(module: Any) -> bool:
    """Tell whether a module says what its input and its output mean."""
    return all(getattr(module, name, None) is not None for name in ("in_type", "out_type"))


def is_runtime(name: str) -> bool:
    """Tell whether a Python module is part of any generated package's runtime."""
    return name.startswith(_RUNTIME) or "._runtime." in name


def _is_opaque(module: nn.Module) -> bool:
    """Tell whether a module is one step: a layer of torch's or ours, and no container."""
    home = getattr(type(module).forward, "__module__", None) or ""
    children = {
        name
        for name, child in module.named_children()
        if not isinstance(child, nn.ParameterList | nn.ParameterDict)
    } - {"parametrizations", "message"}
    return (home.startswith("torch.") or is_runtime(home)) and not children


def _calling_line() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""


class Trace(TorchFunctionMode):
    """One run of a model on (args, kwargs), in float64 whatever the model's own code asks for.

    Attributes:
        error: What the model raised, if anything. The steps then end early.
    """

    def __init__(self, model: nn.Module, inputs: tuple[Any, Any]) -> None:
        super().__init__()
        self.steps: dict[tuple[str, str, int], Step] = {}
        self.outputs: list[Step] = []
        self.error: Exception | None = None
        self._paths = {module: path for path, module in model.named_modules()}
        self._latest = WeakIdKeyDictionary()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._calls: list[tuple[nn.Module, list[Step], list[Any]]] = []
        self._is_paused = False
        args, kwargs = mapped(lambda x: x.clone() if isinstance(x, Tensor) else x, inputs)
        self.inputs = [self._record("input", x) for x in tensors((args, kwargs))]
        buffers = [(b, b.clone()) for b in model.buffers() if not nn.parameter.is_lazy(b)]
        with ExitStack() as stack:
            for module in self._paths:
                if isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                    continue
                stack.enter_context(module.register_forward_pre_hook(self._enter, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(self._leave))
            try:
                with seeded(0), self:
                    result = model(*args, **kwargs)
                self.outputs = [self._step_of(y) for y in tensors(result)]
            except Exception as error:
                self.error = error
        for buffer, before in buffers:
            buffer.copy_(before)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if "dropout" in name and 0 < kwargs.get("p", 0) < _LEAST_DROPOUT:
            kwargs = kwargs | {"p": _LEAST_DROPOUT}
        if self._is_paused or (name == "__get__" and not isinstance(func(*args), Tensor)):
            return func(*args, **kwargs)
        parents, others = self._operands((args, kwargs))
        args, kwargs = mapped(widened, (args, kwargs))
        result = (Tensor.double if func in _NARROWING else func)(*args, **kwargs)
        result = widened(result)
        if parents:
            for part, y in enumerate(tensors(args[0] if name == "__setitem__" else result)):
                self._record(name, y, parents=parents, others=others, part=part)
        return result

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        if self._is_paused:
            return
        self._is_paused = True
        given = tensors((args, kwargs))
        if hasattr(module, "running_var") and given and given[0].shape[1:2] == (given[0].numel(),):
            module.training = False  # a batch norm cannot measure a single value
        if is_typed(module):
            for x in tensors([*args, *kwargs.values()][:1]):
                self._step_of(x)
        self._calls.append((module, *self._operands((args, kwargs))))
        self._is_paused = _is_opaque(module)

    def _leave(self, module: nn.Module, args: Any, result: Any) -> None:
        if self._calls[-1][0] is not module:
            return
        self._is_paused = True
        _, parents, others = self._calls[-1]
        for part, y in enumerate(tensors(result)):
            if not _is_opaque(module):
                parents = [self._step_of(y)] if y in self._latest or is_typed(module) else []
            if parents:
                name = type(module).__name__
                self._record(name, y, parents=parents, others=others, module=module, part=part)
        self._calls.pop()
        self._is_paused = False

    def _operands(self, given: Any) -> tuple[list[Step], list[Any]]:
        parents, others = [], []
        # Prepared edges name the tensors that they stand for.
        for leaf in (x for each in leaves(given) for x in getattr(each, "made_from", [each])):
            if isinstance(leaf, Tensor) and leaf in self._latest:
                parents.append(self._step_of(leaf))
            else:
                others.append(leaf)
        return parents, others

    def _step_of(self, x: Tensor) -> Step:
        """Find a tensor's step, or add one for what happened to it out of sight."""
        step, version = self._latest.get(x, (None, None))
        if step is not None and version == x._version:
            return step  # type: ignore[no-any-return]
        last = list(self.steps.values())[-1:]
        if step is None:
            return self._record("untraced code", x, parents=last)
        return self._record("a change in place", x, parents=[step, *last])

    def _record(self, name: str, x: Tensor, **details: Any) -> Step:
        path = self._paths[self._calls[-1][0]] if self._calls else ""
        self._counts[path, name] += 1
        key = path, name, self._counts[path, name]
        line = "" if "module" in details else _calling_line()
        value = (x.to_dense() if x.layout != torch.strided else x).detach().clone()
        self.steps[key] = step = Step(key, value, line=line, **details)
        self._latest[x] = step, x._version
        return step


def first_reader(steps: Sequence[Step], source: Step) -> Step | None:
    """Return the first typed step that is computed from another."""
    reached = {source}
    for step in steps:
        if reached.intersection(step.parents):
            if step.is_typed:
                return step
            reached.add(step)
    return None
