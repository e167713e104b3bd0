"""What a user would run without kernelgen's kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kernelgen.runtime.convolution import GridConv
from kernelgen.runtime.layouts import in_layout, is_channels_last
from kernelgen.runtime.plan import Sparse
from kernelgen.runtime.sampling import averaged, centred
from kernelgen.runtime.windows import Window


class Expanded(nn.Module):
    """The same function as a layer, the way escnn trains it: weights times basis, then conv2d."""

    basis: Tensor
    invariants: Tensor

    def __init__(self, layer: GridConv) -> None:
        super().__init__()
        plan = layer.plan
        self.weight, self.bias = layer.weight, layer.bias
        self.register_buffer("basis", _transposed(plan.basis).to(layer.weight))
        self.register_buffer("invariants", _transposed(plan.target.invariants()).to(layer.weight))
        self.window = Window(plan.stencil, layer.stride, layer.padding, layer.dilation, (1, 1))
        self.mode = layer.padding_mode
        self.is_plain = self.mode == "zeros" and max(layer.stride) == 1
        self.blocks = layer.out_fields, layer.in_fields, plan.target.dimension, -1
        self.filter = layer.out_type.size, layer.in_type.size, *plan.stencil

    def forward(self, x: Tensor) -> Tensor:
        """Expand the filter and convolve."""
        dense = (self.weight @ self.basis).view(self.blocks).transpose(1, 2).reshape(self.filter)
        bias = None if self.bias is None else (self.bias @ self.invariants).view(-1)
        window = self.window
        if self.is_plain:
            return F.conv2d(x, dense, bias, window.stride, window.padding, window.dilation)
        samples, window = averaged(*centred(x, window, self.mode, "Expanded"))
        y = F.conv2d(samples, dense, bias, window.stride, window.padding, window.dilation)
        return in_layout(y, is_channels_last(x))


def _transposed(matrix: Sparse) -> Tensor:
    dense = torch.zeros(matrix.shape[::-1])
    dense[list(matrix.columns), list(matrix.rows)] = torch.tensor(matrix.values).float()
    return dense
