"""Rounding of sizes. Triton's own versions take microseconds, and a launch needs a dozen."""


def cdiv(size: int, tile: int) -> int:
    """Return the number of tiles that cover a size."""
    return -(-size // tile)


def round_up(size: int, multiple: int) -> int:
    """Return the least multiple that holds a size."""
    return cdiv(size, multiple) * multiple


def next_power_of_2(size: int) -> int:
    """Return the least power of two that holds a size."""
    return 1 << (size - 1).bit_length()
