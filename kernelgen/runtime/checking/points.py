"""The check for points: rotations, mirrors and shifts, and then new numbers for nodes and edges."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..framed.geometry import Geometry, geometry_of
from .check import checker
from .clouds import cloud_of
from .domain import INVARIANT, Domain, Group, Motion
from .results import Result
from .tracing import Step
from .values import mapped, tensors, widened, working_copy

_E3NN_TOLERANCE = 1e-5
"""e3nn's modules round their constants to the default dtype when they are built."""

_CAUSES = (
    (
        r"norm",
        "it scales or centres single components. Scale each field by a function of its length.",
    ),
    (
        r"linear|conv|matmul|einsum|attention|^b?mm$",
        "it mixes components or coordinates freely. Mix only the fields of one summand, and give "
        "other layers only scalars, such as the edges' lengths.",
    ),
    (
        r"elu|sigmoid|tanh|softplus|silu|mish|clamp|clip|^(abs|exp|log|pow|square|sqrt|sin|cos)$",
        "a pointwise function suits only even scalars. Multiply other fields by a function of "
        "those, as e3nn's Gate does.",
    ),
    (
        r"getitem|setitem|narrow|select|split|chunk|unbind|gather|cum|roll|flip|in place",
        "it picks rows by their number, or cuts through a field. Channels run summand by summand.",
    ),
    (r"^cat|^concat", "it puts one's summands after the other's. Use this package's cat."),
    (
        r"^(a?max|a?min|mean|sum|softmax|logsoftmax)$",
        "it reduces over components that the symmetry mixes.",
    ),
)


class _Stated(NamedTuple):
    """A type that is given by a word."""

    name: str
    transform: None = None


_WORDS = {name: _Stated(name) for name in ("positions", "vectors", "scalars", "cell")}


class PointDomain(Domain):
    """Tensors are [rows, ..., channels]. A symmetry is the number of a matrix and a shift.

    Attributes:
        renumbers: Whether the one symmetry is a new order of the rows instead. That comes apart,
            since a model that finds its own edges then lists them in an order that is unknown.
    """

    channel_axis = -1
    causes = _CAUSES
    constant_cause = (
        "it combines the data with a tensor that does not move with it, such as a fixed "
        "direction, a bias or a scale for each channel."
    )
    renumbers = False

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Any], kinds: Sequence[Any]) -> None:
        self._cloud, self._steps = cloud_of(steps, inputs), steps
        self._kinds = [*dict.fromkeys(kind for kind in kinds if hasattr(kind, "summands"))]
        self._space, elements = self._kinds[0].space, self._kinds[0].elements
        self._matrices = [torch.eye(self._space.axes).double()] if self.renumbers else elements
        found = (getattr(step.module, "irreps_out", None) for step in steps)
        self._irreps: list[Any] = [
            *dict.fromkeys(each for each in found if hasattr(each, "D_from_matrix"))
        ]
        self._order, self._e3nn_matrix = cache(self._draw), cache(self._matrix_of)
        turned = partial(self._spatial, lambda x, g: x @ g.T)
        self._plain = {
            "scalars": self._motion("scalars", lambda x, g: x),
            "vectors": self._motion("vectors", turned),
            "positions": self._motion("positions", partial(self._spatial, self._shifted)),
            "cell": Motion("cell", lambda x, n: turned(x, self._matrices[n])),
            "tensors": Motion(
                "tensors", lambda x, n: turned(turned(x, g := self._matrices[n]).mT, g).mT
            ),
        }

    def group(self, kind: Any) -> Group:
        """Return the symmetries' numbers."""
        return frozenset(range(len(self._matrices)))

    def describe(self, group: Group) -> str:
        """Name all that a passed check has tried."""
        return f"{self._space.group}, shifts and relabelling"

    def motions(self, kind: Any) -> list[Motion]:
        """Return how a field type, or a word, moves."""
        if hasattr(kind, "summands"):
            return [self._motion(str(kind), kind.transform)]
        return [self._plain[kind.name]]

    def guesses(self, x: Tensor) -> Iterator[Motion]:
        """Yield the model's types, their summands at any width, and plain geometry."""
        yield self._plain["scalars"]
        if not x.is_floating_point():
            yield self._numbers()
        elif x.dim() and (size := x.shape[-1]):
            yield from (self._plain[name] for name in ("vectors", "positions", "cell"))
            yield from [self._plain["tensors"]] * (x.shape[-2:] == (size, size))
            for kind in self._kinds:
                for summands in (kind.summands, *zip(kind.summands)):
                    fields = (max(size // sum(s.size for s in summands), 1),) * len(summands)
                    for each in (kind, replace(kind, summands=summands, fields=fields)):
                        yield from self.motions(each) * (each.size == size)
            yield from (self._of_e3nn(irreps) for irreps in self._irreps if irreps.dim == size)

    def input_motion(self, x: Tensor, reader: Step | None) -> Motion:
        """Take the role that the data's flow shows, or else the type of a module that reads it."""
        cloud = self._cloud
        if role := cloud.roles.get(id(x)):
            return self._plain[role]
        if not x.is_floating_point():
            known = (cloud.edge_index.to(x), *cloud.edge_index.to(x))
            if any(torch.equal(x, numbers) for numbers in known):
                return self._numbers()
        elif x.dim() > 1:
            for step in self._steps:
                irreps = getattr(step.module, "irreps_in", None)
                if irreps and step.parents[0].value is x and irreps.dim == x.shape[-1]:
                    return self._of_e3nn(irreps)
            if reader and x.shape == (cloud.nodes, reader.module.in_type.size):
                return self.motions(reader.module.in_type)[0]
        has_rows = x.shape[:1] in ((cloud.nodes,), cloud.edge_index.shape[1:])
        return self._plain["scalars"] if has_rows else INVARIANT

    def moved(self, value: Any, symmetry: Any) -> Any:
        """Prepare the moved edges."""
        if not hasattr(value, "frames"):
            return value
        vectors = self._plain["vectors"].move(value.vectors, symmetry)
        return geometry_of(value.space, self._numbers().move(value.edge_index, symmetry), vectors)

    def _draw(self, rows: int) -> Tensor:
        """Return the old row of each new one. Each node moves on to another of its graph."""
        order, cloud = np.arange(rows), self._cloud
        if self.renumbers and rows in (cloud.nodes, cloud.edge_index.shape[1]):
            graphs = cloud.graphs() if rows == cloud.nodes else np.zeros(rows)
            shuffled = np.lexsort([np.random.default_rng(0).random(rows), graphs])
            for cycle in np.split(shuffled, np.flatnonzero(np.diff(graphs)) + 1):
                order[cycle] = np.roll(cycle, 1)
        return torch.from_numpy(order)

    def _motion(self, name: str, turn: Callable[[Tensor, Tensor], Tensor]) -> Motion:
        def move(x: Tensor, symmetry: int) -> Tensor:
            if not x.dim():
                raise ValueError("a single number has no rows")
            return turn(x, self._matrices[symmetry])[self._order(len(x))]

        return Motion(name, move)

    def _spatial(self, turn: Callable[[Tensor, Tensor], Tensor], x: Tensor, g: Tensor) -> Tensor:
        if not x.is_floating_point() or x.shape[-1:] != g.shape[:1]:
            raise ValueError(f"{list(x.shape)} has no coordinates")
        return turn(x, g.to(x))

    def _shifted(self, x: Tensor, g: Tensor) -> Tensor:
        return x @ g.T + x.new_tensor([0.7, -0.4, 0.9][: len(g)]) * (not self.renumbers)

    def _numbers(self) -> Motion:
        def move(x: Tensor, symmetry: int) -> Tensor:
            nodes = self._cloud.nodes
            if not x.dim() or ((x < 0) | (x >= nodes)).any():
                raise ValueError("these are not the numbers of nodes")
            return self._order(nodes).argsort().to(x)[x.long()][..., self._order(x.shape[-1])]

        return Motion("node numbers", move)

    def _matrix_of(self, irreps: Any, g: Tensor) -> Any:
        return irreps.D_from_matrix(g)

    def _of_e3nn(self, irreps: Any) -> Motion:
        def turn(x: Tensor, g: Tensor) -> Tensor:
            if x.shape[-1] != irreps.dim or len(g) != 3:
                raise ValueError(f"{list(x.shape)} is not {irreps}")
            return x @ self._e3nn_matrix(irreps, g).T.to(x)  # type: ignore[no-any-return]

        return self._motion(str(irreps), turn)


class _Renumbering(PointDomain):
    renumbers = True


def check_equivariance(
    model: nn.Module, x: Any, *args: Any, verbose: bool = True, **kwargs: Any
) -> Result:
    """Run `model(x, *args, **kwargs)` under the symmetries, and name what first breaks them.

    It runs a float64 copy whose trainable parameters are disturbed, as training would do.

    Args:
        in_type, out_type: A type, or one of "positions", "vectors", "scalars", "cell" and
            "invariant", or a list with one for each tensor. By default they are inferred.
        training: Check only this mode. By default both are checked.
        tolerance: The greatest relative error that passes: 1e-9, or 1e-5 with modules of e3nn.
        verbose: Print the error after each module, and the verdict.
    """
    options: dict[str, Any] = {k: kwargs.pop(k) for k in ("training", "tolerance") if k in kwargs}
    for key in ("in_type", "out_type"):
        options[key] = _with_words(kwargs.pop(key, None))
    if isinstance(model, nn.Module):
        if any(type(module).__module__.startswith("e3nn.") for module in model.modules()):
            options.setdefault("tolerance", _E3NN_TOLERANCE)
        model = working_copy(model)
        wanted = [given.requires_grad for given in tensors(((x, *args), kwargs))]
        model.register_forward_pre_hook(partial(_require_gradients, wanted), with_kwargs=True)
    with torch.inference_mode(False), torch.enable_grad():
        inputs, kwargs = mapped(_in_float64, ((x, *args), kwargs))
        for domain in (PointDomain, _Renumbering):
            found = checker(domain)(model, *inputs, verbose=False, **options, **kwargs)
            if domain is PointDomain or not found:
                result = found
            if not found:
                break
    if verbose:
        print(result)
    return result


def _with_words(kinds: Any) -> Any:
    if type(kinds) in (list, tuple):
        return [*map(_with_words, kinds)]
    return _WORDS.get(kinds, kinds) if isinstance(kinds, str) else kinds


def _in_float64(value: Any) -> Any:
    if not hasattr(value, "frames"):
        return value
    prepared: Geometry = value
    return geometry_of(prepared.space, prepared.edge_index, widened(prepared.vectors.detach()))


def _require_gradients(wanted: Sequence[bool], model: nn.Module, *inputs: Any) -> None:
    """The check detaches its inputs, but a model that gives forces may expect their gradients."""
    for x, is_wanted in zip(tensors(inputs), wanted, strict=True):
        if is_wanted:
            with torch._C.DisableTorchFunction():
                x.requires_grad_()
