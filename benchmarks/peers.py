"""What a user would run without kernelgen's kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kernelgen.runtime.layouts import in_layout, is_channels_last
from kernelgen.runtime.plan import Sparse
from kernelgen.runtime.sampling import averaged, centred
from kernelgen.runtime.transposed import dense_transposed, spare_pixels
from kernelgen.runtime.windows import Window

_CONVOLUTIONS = F.conv1d, F.conv2d, F.conv3d


class Expanded(nn.Module):
    """The same function as a layer, the way escnn trains it: weights times basis, then torch."""

    basis: Tensor
    invariants: Tensor

    def __init__(self, layer: Any) -> None:
        super().__init__()
        plan = layer.plan
        self.weight, self.bias, self.groups = layer.weight, layer.bias, layer.groups
        self.is_transposed = getattr(layer, "transposed", False)
        basis = _transposed(plan.basis).view(plan.dimension, *plan.widths, -1)
        if self.is_transposed:
            basis = basis.flip(3).transpose(1, 2)
        self.register_buffer("basis", basis.flatten(1).to(layer.weight))
        self.register_buffer("invariants", _transposed(plan.target.invariants()).to(layer.weight))
        self.blocks = self.groups, -1, layer.weight.shape[1], basis.shape[1], basis[0, 0].numel()
        self.order = (0, 2, 3, 1, 4) if self.is_transposed else (0, 1, 3, 2, 4)
        rows, columns = (layer.out_type.size, layer.in_type.size)[:: 1 - 2 * self.is_transposed]
        self.filter = rows, columns // self.groups, *plan.stencil
        self.is_hexagonal, self.masks = hasattr(layer.in_type, "periodic"), dict[int, Tensor]()
        self.support = layer.in_type.support
        if plan.stencil:
            settings = layer.stride, layer.padding, layer.dilation
            self.window = Window(plan.stencil, *settings, box=(1,) * len(plan.stencil))
            self.mode = layer.padding_mode
            self.is_plain = self.mode == "zeros" and max(layer.stride) == 1

    def forward(self, x: Tensor) -> Tensor:
        """Expand the filter and convolve."""
        dense = (
            (self.weight @ self.basis).view(self.blocks).permute(self.order).reshape(self.filter)
        )
        bias = None if self.bias is None else (self.bias @ self.invariants).view(-1)
        if dense.dim() == 2:
            return F.linear(x, dense, bias)
        if self.is_hexagonal:
            return self._masked(self._convolve(self._masked(x), dense, bias))
        return self._convolve(x, dense, bias)

    def _masked(self, x: Tensor) -> Tensor:
        if x.shape[-1] not in self.masks:
            self.masks[x.shape[-1]] = self.support(x).to(x)
        return x * self.masks[x.shape[-1]]

    def _convolve(self, x: Tensor, dense: Tensor, bias: Tensor | None) -> Tensor:
        window, convolve = self.window, _CONVOLUTIONS[x.dim() - 3]
        if self.is_transposed:
            spare = spare_pixels(x.shape[2:], window, None, self.is_hexagonal, "Expanded")
            y = dense_transposed(x, dense, bias, window, spare, self.groups)
        elif self.is_plain:
            return convolve(x, dense, bias, *window[1:4], self.groups)
        else:
            samples, window = averaged(
                *centred(x, window, self.mode, "Expanded", self.is_hexagonal)
            )
            y = convolve(samples, dense, bias, *window[1:4], self.groups)
        return in_layout(y, is_channels_last(x))


def _transposed(matrix: Sparse) -> Tensor:
    dense = torch.zeros(matrix.shape[::-1])
    dense[list(matrix.columns), list(matrix.rows)] = torch.tensor(matrix.values).float()
    return dense
