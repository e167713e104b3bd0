"""Jobs for a back end of points, with operands that no layer constrains."""

import torch

from kernelgen.runtime.framed.form import Links, Work
from kernelgen.runtime.framed.plan import table_width


def random_work(plan, kernel, fields, features, holes, edges=20, device="cpu"):
    """The ends differ in their frames and nodes. Each has a hub, and nodes without edges."""
    counts, width = (7, 9), table_width(plan.space.axes, plan.space.degree)
    ends = [torch.randint(1, count - 1, (edges,), device=device) for count in counts]
    ends[0][::2], ends[1][edges // 3 :] = 2, 4
    shapes = [
        (counts[0], kernel.source.dimension, fields[0]),
        (counts[1], kernel.target.dimension, fields[-1]),
        (edges, width),
        (edges, width),
        (kernel.dimension, features, *fields),
        (edges, features),
    ]
    operands = [torch.randn(shape, device=device) for shape in shapes]
    results = [torch.zeros_like(x) if i in holes else None for i, x in enumerate(operands)]
    if len(holes) == 1:
        operands[holes[0]] = None
    return Work(kernel, Links(*ends, counts), operands, results)
