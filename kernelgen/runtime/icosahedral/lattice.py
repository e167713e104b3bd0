"""The triangular lattice of a chart, on its axes (row, column)."""

DIRECTIONS = ((1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1))
"""The offsets of neighbours 0 to 5, anticlockwise as seen from outside the sphere."""

TAPS = (3, 2, 4, None, 1, 5, 0)
"""The neighbour that each tap reads, or None for the node itself: the middle seven of a 3x3."""

OFFSETS = tuple((0, 0) if k is None else DIRECTIONS[k] for k in TAPS)
"""Where each tap reads."""
