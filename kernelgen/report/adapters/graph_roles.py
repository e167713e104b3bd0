"""What each weight of a graph layer's shared kernel stands for."""

import numpy as np

from ...runtime.graph.settings import FIRST_INNER, Settings
from ...runtime.graph.shared_kernel import SharedKernel
from ..view import (
    Table,
)

_PARTS = ("always", "they are one node", "an edge from in to out", "an edge from out to in")


def shared_table(settings: Settings, kernels: list[SharedKernel], firsts: list[int]) -> Table:
    """List the shared weights of each pair of summands, which are numbered from `firsts`."""
    labels = settings.edge_labels.names if settings.edge_labels else ("any",)
    parts = _PARTS if settings.directed else (*_PARTS[:2], "they are adjacent")
    rows, weights = [], []
    for kernel, first in zip(kernels, firsts, strict=True):
        for variant, target, source, part in np.argwhere(kernel.weights >= 0).tolist():
            weights.append(first + int(kernel.weights[variant, target, source, part]))
            message = "self term" if settings.roles[target].is_of_node else "message"
            message = f"edge label {labels[variant - 1]}" if variant else message
            roles = _role(settings, target), _role(settings, source)
            rows.append([f"w{weights[-1]}", message, *roles, parts[part]])
    title = "The shared kernel (a member is named by its distances to the source and the target)"
    return Table(title, ["weight", "serves", "out", "in", "if"], [], rows, weights)


def _role(settings: Settings, number: int) -> str:
    if number < FIRST_INNER:
        return ("source", "target", "centre")[number]
    ways = ("", " out", " in", " both") if settings.directed else ()
    is_of_node, *relations = np.argwhere(settings.role_table == number)[0].tolist()
    distances = [f"{settings.distances[r]}{ways[r] if r < len(ways) else ''}" for r in relations]
    return f"member ({', '.join(distances[is_of_node:])})"
