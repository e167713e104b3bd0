"""The baseline for icosahedral layers: five padded charts and a masked `conv2d`."""

from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.icosahedral.charts import border
from ..runtime.icosahedral.convolution import IcosahedralConv
from ..runtime.icosahedral.geometry import CHARTS
from ..runtime.icosahedral.transport import turned
from ..runtime.layouts import in_layout, is_channels_last


class PaddedCharts(nn.Module):
    """The layer of Cohen et al. (2019), on charts [batch * 5, channels, n, 2n].

    It is spared expanding its weights, zeroing the corners, and leaving its own layout.
    """

    def __init__(self, layer: IcosahedralConv, level: int, channels_last: bool) -> None:
        super().__init__()
        size = 3 if layer.plan.taps > 1 else 1
        weight = torch.randn(layer.out_type.size, layer.in_type.size, size, size).to(layer.weight)
        self.weight = nn.Parameter(in_layout(weight / layer.in_type.size, channels_last))
        self.bias = nn.Parameter(weight.new_zeros(len(weight)))
        self._mask = F.pad(weight.new_ones(7), (1, 1)).view(3, 3)
        rim, side = border(level), 2**level
        self._sources, self._cells = (
            torch.tensor(np.array(np.unravel_index(places, shape)), device=weight.device).unbind()
            for places, shape in (
                (rim.vertices, (CHARTS, side, 2 * side)),
                (rim.cells, (CHARTS, side + 2, 2 * side + 2)),
            )
        )
        self._turns = torch.tensor(layer.plan.source.matrices()[rim.turns]).to(weight)

    def forward(self, x: Tensor) -> Tensor:
        """Convolve the charts."""
        if self.weight.shape[2] == 1:
            return F.conv2d(x, self.weight, self.bias)
        padded = _Pad.apply(x, self._sources, self._cells, self._turns)  # type: ignore[no-untyped-call]
        return F.conv2d(cast(Tensor, padded), self.weight * self._mask, self.bias)


def _by_place(charts: Tensor) -> Tensor:
    return torch.unflatten(charts, 0, (-1, CHARTS)).permute(1, 3, 4, 0, 2)


class _Pad(torch.autograd.Function):
    """One copy each way. Autograd's own gradient of the indexing would take three."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, sources: Any, cells: Any, turns: Tensor) -> Tensor:
        ctx.tables, padded = (sources, cells, turns), F.pad(x, (1, 1, 1, 1))
        _by_place(padded)[cells] = turned(turns, _by_place(x)[sources])
        return padded

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sources, cells, turns = ctx.tables
        inner = in_layout(gradient[:, :, 1:-1, 1:-1], is_channels_last(gradient))
        _by_place(inner).index_put_(sources, turned(turns.mT, _by_place(gradient)[cells]), True)
        return inner, None, None, None
