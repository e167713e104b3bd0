"""What the layers of points and of meshes share: the back ends, and the messages along edges."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..backends import (
    Choice,
    by_name,
    check_backend,
    generated_kernels,
    is_transformed,
    obstacle_to,
)
from ..forms import derivative
from ..modules import BasisModule
from . import torch_backend
from .form import Backend, EdgeForm, Links, Y
from .frames import identity_frames
from .plan import FramedPlan, Kernel

_MOST_CHUNKS = 16
_VALUES_IN_A_CHUNK = 2**20


class Backends:
    """A package's back ends, each loaded at its first use."""

    def __init__(self, package: str, digest: str) -> None:
        self._package, self._digest = package, digest
        self._loaded: dict[str, Backend] = {"torch": torch_backend.contract}

    def __getitem__(self, name: str) -> Backend:
        if name not in self._loaded:
            kernels = generated_kernels(self._package, name, self._digest).KERNELS
            if name == "triton":
                from .gpu_backend import contract
            else:
                from .cpu_backend import contract  # type: ignore[assignment]

            self._loaded[name] = partial(contract, kernels)
        return self._loaded[name]


class Edges(NamedTuple):
    """Edges with a table of frames for each end, and their radial features [edges, features]."""

    links: Links
    source_frames: Tensor
    target_frames: Tensor
    radial: Tensor

    def some(self, edges: Tensor) -> "Edges":
        """Return the edges with these numbers."""
        links = Links(self.links.ends[0][edges], self.links.ends[1][edges], self.links.counts)
        return Edges(links, *(table.index_select(0, edges) for table in self[1:]))


class FramedLayer(BasisModule[None]):
    """A subclass has the weights, and the layout of its channels.

    Inside, a feature is [nodes, components, fields].
    """

    plan: ClassVar[FramedPlan]
    backends: ClassVar[Backends]
    weight: nn.Parameter

    def __init__(self, backend: str) -> None:
        super().__init__()
        self.backend = check_backend(backend)

    def _choose(self, x: Tensor) -> Choice:
        if self.backend != "auto":
            return by_name(self.backend, obstacle_to(self.backend, x))
        compiled = "numba" if x.is_cpu else "triton"
        if obstacle := obstacle_to(compiled, x):
            return Choice("torch", obstacle)
        return Choice(compiled, "its fused kernels are the fastest on this device")

    def _summed(self, kernel: Kernel, x: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        """Sum a kernel's messages at their targets. All operands are float32, or all float64."""
        links, source_frames, target_frames, radial = edges
        shape = links.counts[1], kernel.target.dimension, weight.shape[-1]
        operands: list[Any] = [x, None, source_frames, target_frames, weight, radial]
        shapes = [shape if operand is None else operand.shape for operand in operands]
        form = EdgeForm(self.backends[self._choose(x).backend], kernel, links, shapes, x.dtype)
        return derivative(form, Y, operands)

    def _through(
        self, function: Callable[[Tensor], Tensor], x: Tensor, weight: Tensor, edges: Edges
    ) -> Tensor:
        """Apply a function to each message [edges, components, fields] in its frame, then sum."""
        return self._carried(function(self._in_frames(x, weight, edges)), edges)

    def _in_frames(self, x: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        """Return each edge's message in its frame."""
        links, count = edges.links, len(edges.links)
        apart = Links(links.ends[0], torch.arange(count, device=x.device), (links.counts[0], count))
        still = identity_frames(self.plan.space, count, x)
        return self._summed(
            self.plan.kernel, x, weight, edges._replace(links=apart, target_frames=still)
        )

    def _carried(self, messages: Tensor, edges: Edges) -> Tensor:
        """Turn messages back from their frames, and sum them at their targets."""
        links, (count, _, fields) = edges.links, messages.shape
        each = torch.arange(count, device=messages.device)
        together = Edges(
            Links(each, links.ends[1], (count, links.counts[1])),
            identity_frames(self.plan.space, count, messages),
            edges.target_frames,
            messages.new_ones(count, 1),
        )
        return self._summed(self.plan.carry, messages, messages.new_ones(1, 1, fields), together)

    def _through_in_chunks(
        self, function: Callable[[Tensor], Tensor], x: Tensor, weight: Tensor, edges: Edges
    ) -> Tensor:
        """The same, but the backward pass makes the messages again, a few at a time."""
        size = len(edges.links) * self.plan.kernel.target.dimension * weight.shape[-1]
        chunks = min(size // _VALUES_IN_A_CHUNK, _MOST_CHUNKS)
        if chunks < 2 or is_transformed():
            return self._through(function, x, weight, edges)
        total: Tensor | None = None
        for numbers in torch.arange(len(edges.links), device=x.device).chunk(chunks):
            part = checkpoint(
                self._through, function, x, weight, edges.some(numbers), use_reentrant=False
            )
            total = part if total is None else total + part
        assert total is not None
        return total

    def _symmetrised(self, function: Callable[[Tensor], Tensor], messages: Tensor) -> Tensor:
        """Apply any function so that it commutes with an edge's mirror, if the group has it."""
        if not self.plan.space.has_mirrors:
            return function(messages)
        signs = messages.new_tensor(self.plan.mirror)[:, None]
        # One call, so that a module with statistics sees both images.
        direct, mirrored = torch.split(
            function(torch.cat([messages, messages * signs])), len(messages)
        )
        return (direct + mirrored * signs) / 2

    def _make_tables(self) -> None:
        return None

    def _fingerprint(self) -> str:
        return self.plan.fingerprint
