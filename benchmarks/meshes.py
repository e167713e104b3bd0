"""A mesh graph of any size."""

import networkx as nx
import numpy as np

from kernelgen.runtime.graph.arrays import Array


def icosahedral_graph(level: int) -> Array:
    """Return the edge_index of an icosahedron whose faces are split in four `level` times."""
    faces = np.array(sorted(map(sorted, nx.find_cliques(nx.icosahedral_graph()))))
    for _ in range(level):
        sides = np.sort(np.stack([faces, np.roll(faces, -1, 1)], 2), 2)
        middles = np.unique(sides @ [1 << 32, 1], return_inverse=True)[1].reshape(-1, 3)
        middles += faces.max() + 1
        corners = np.stack([faces, middles, np.roll(middles, 1, 1)], 2).reshape(-1, 3)
        faces = np.concatenate([corners, middles])
    edges = np.stack([faces.ravel(), np.roll(faces, -1, 1).ravel()])
    keys = np.unique(np.concatenate([edges, edges[::-1]], 1).T @ [1 << 32, 1])
    return np.stack(np.divmod(keys, 1 << 32))
