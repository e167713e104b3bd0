"""Triton functions on a tile [edges, fields]. Addresses are int64 throughout.

`S` is a `gpu_tiles.Sizes`. A `job` is the form's six operands, the sources, the targets and the
number of edges. A `block` is what `locate` returns.
"""

# Triton builds tuples at compile time, in ways that mypy cannot follow.
# mypy: disable-error-code="assignment, misc"
# ruff: noqa: RUF005

import triton
import triton.language as tl

from ..gpu.device import Bundle, Scalar, Tile, operand


@triton.jit
def locate(job: Bundle, edges: Tile, S: tl.constexpr) -> Bundle:
    """Return the addresses of the edges' operands. Past the end, the last edge stands in."""
    x, y, source_frames, target_frames, weight, radial, sources, targets, count = job
    at = tl.minimum(edges, count - 1)
    return (
        x + tl.load(sources + at) * S.source_pitch,
        y + tl.load(targets + at) * S.target_pitch,
        source_frames + at * S.frame_pitch,
        target_frames + at * S.frame_pitch,
        weight,
        radial + at * S.features,
        edges < count,
    )


@triton.jit
def zeros(COUNT: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> Bundle:
    """Return a tuple of tiles."""
    tiles = ()
    for _ in tl.static_range(COUNT):
        tiles = tiles + (tl.zeros((ROWS, COLUMNS), tl.float32),)
    return tiles


@triton.jit
def load_components(
    block: Bundle,
    start: Scalar,
    S: tl.constexpr,
    SIDE: tl.constexpr,
    SPAN: tl.constexpr,
    COUNT: tl.constexpr,
) -> Bundle:
    """Load a span of one side's components, for COUNT fields from `start` on."""
    width: tl.constexpr = S.targets if SIDE else S.sources
    fields = start + tl.arange(0, COUNT)[None, :]
    at, x = block[SIDE][:, None] + fields, ()
    for component in tl.static_range(SPAN[0], SPAN[1]):
        x = x + (tl.load(at + component * width, fields < width, 0.0),)
    return x


@triton.jit
def load_frames(block: Bundle, SIDE: tl.constexpr, COLUMNS: tl.constexpr) -> Bundle:
    """Load columns of one side's frames, each as [edges, 1]."""
    d = ()
    for number in tl.static_range(len(COLUMNS)):
        d = d + (tl.load(block[2 + SIDE] + COLUMNS[number])[:, None],)
    return d


@triton.jit
def settled(u: Bundle) -> Bundle:
    """Return the same tiles, through a sum of one term, which costs nothing.

    Triton would otherwise do the arithmetic before them in a product's layout, and so send every
    entry of the frames through shared memory. It moves no change of layout across a sum.
    """
    return [tl.sum(tl.reshape(x, (x.shape[0], x.shape[1], 1)), 2) for x in u]


@triton.jit
def load_radial(block: Bundle, start: Scalar, S: tl.constexpr) -> Tile:
    """Load [edges, step] of the radial features, with zeros past either end."""
    features = start + tl.arange(0, S.step)[None, :]
    return tl.load(block[5][:, None] + features, block[6][:, None] & (features < S.features), 0.0)


@triton.jit
def product(a: Tile, b: Tile, total: Tile, block: Bundle, S: tl.constexpr) -> Tile:
    """Return total + a @ b."""
    precision: tl.constexpr = S.precision
    a, b = operand(a, block[4], 1, precision), operand(b, block[4], 1, precision)
    return tl.dot(a, b, total, precision)


@triton.jit
def load_weight(
    block: Bundle,
    number: tl.constexpr,
    feature: Scalar,
    source: Scalar,
    target: Scalar,
    S: tl.constexpr,
    SIDE: tl.constexpr = 1,
) -> Tile:
    """Load a tile of a weight: [source fields, target fields], or else [features, fields]."""
    at, exists = weight_places(number, feature, source, target, S, SIDE)
    return tl.load(block[4] + at, exists, 0.0)


@triton.jit
def weight_places(
    number: tl.constexpr,
    feature: Scalar,
    source: Scalar,
    target: Scalar,
    S: tl.constexpr,
    SIDE: tl.constexpr = 1,
) -> Bundle:
    """Return the offsets of that tile, and its mask. SIDE has `fields`, and the other `depth`."""
    columns = target + tl.arange(0, S.fields if SIDE else S.depth)[None, :]
    first = tl.full((), number * S.features, tl.int64)
    if S.mixes:
        rows = source + tl.arange(0, S.depth if SIDE else S.fields)[:, None]
        first, exists = (first + feature) * S.sources, rows < S.sources
    else:
        rows = feature + tl.arange(0, S.step)[:, None]
        exists = rows < S.features
    return (first + rows) * S.targets + columns, exists & (columns < S.targets)


@triton.jit
def edge_weight(
    block: Bundle,
    number: tl.constexpr,
    radial: Tile,
    feature: Scalar,
    given: Scalar,
    start: Scalar,
    S: tl.constexpr,
    SIDE: tl.constexpr,
) -> Tile:
    """Return what `weighed` multiplies by: a matrix, or the last radial layer's output."""
    if S.mixes and SIDE == 0:
        w = tl.trans(load_weight(block, number, feature, start, given, S, SIDE))
    else:
        w = load_weight(block, number, feature, given, start, S)
    if not S.mixes:
        if S.step == 1:
            w = radial * w
        else:
            w = product(radial, w, tl.full((S.edges, S.fields), 0, tl.float32), block, S)
    return w


@triton.jit
def weighed(total: Tile, u: Tile, w: Tile, radial: Tile, block: Bundle, S: tl.constexpr) -> Tile:
    """Add a term of the kernel to a slot."""
    if S.mixes:
        return product(radial * u, w, total, block, S)
    else:
        return total + u * w
