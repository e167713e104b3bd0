"""Triton functions that read and write tensors in the public channel order.

An image is (pointer, nodes, nodes in a sample). A component is a float32 tile [nodes, fields].
"""

# Triton builds tuples at compile time, in ways that mypy cannot follow.
# mypy: disable-error-code="assignment, misc"

import triton
import triton.language as tl

from .device import Bundle, Scalar, Tile


@triton.jit
def locate(
    image: Bundle, node: Tile, channel: Tile, CHANNELS: tl.constexpr, CHANNELS_LAST: tl.constexpr
) -> Tile:
    """Point at channels of nodes, which broadcast together."""
    pointer, _, sample_nodes = image
    if CHANNELS_LAST:
        at = pointer + node.to(tl.int64) * CHANNELS + channel
    else:
        start = (node // sample_nodes).to(tl.int64) * CHANNELS * sample_nodes + node % sample_nodes
        at = pointer + start + channel.to(tl.int64) * sample_nodes
    return at


@triton.jit
def _planes(image: Bundle, node: Tile, channel: Tile, CHANNELS: tl.constexpr) -> Tile:
    """Point at [channel, node] of a channels-first image. Nodes come last, so accesses coalesce."""
    return locate(image, node[None, :], channel[:, None], CHANNELS, False)


@triton.jit
def _pixels(
    image: Bundle,
    node: Tile,
    fields: Tile,
    first: Scalar,
    COUNT: tl.constexpr,
    LEVELS: tl.constexpr,
    DIMENSION: tl.constexpr,
    FIELDS: tl.constexpr,
) -> Bundle:
    """Point at [node and field, component] of a channels-last image, and say which exist.

    Given three axes, Triton would spread a warp over the nodes, and no access would coalesce.
    """
    exists = tl.ravel((node < image[1])[:, None] & (fields < FIELDS)[None, :])
    start = tl.ravel(node.to(tl.int64)[:, None] * FIELDS + fields[None, :]) * DIMENSION + first
    component = tl.arange(0, 1 << LEVELS)[None, :]
    return image[0] + start[:, None] + component, exists[:, None] & (component < COUNT)


@triton.jit
def load_fields(
    image: Bundle,
    node: Tile,
    fields: Tile,
    first: Scalar,
    COUNT: tl.constexpr,
    LEVELS: tl.constexpr,
    DIMENSION: tl.constexpr,
    FIELDS: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
) -> Bundle:
    """Return COUNT components from `first` on, where COUNT is at most 2^LEVELS."""
    channel = fields * DIMENSION + first
    exists = (node < image[1])[:, None] & (fields < FIELDS)[None, :]
    if CHANNELS_LAST:
        at, mask = _pixels(image, node, fields, first, COUNT, LEVELS, DIMENSION, FIELDS)
        tiles = (tl.load(at, mask, 0.0),)
        for level in tl.static_range(LEVELS):
            evens, odds = (), ()
            for index in tl.static_range(1 << level):
                pairs = tl.reshape(
                    tiles[index], node.shape[0], fields.shape[0], 1 << (LEVELS - level - 1), 2
                )
                even, odd = tl.split(pairs)
                evens += (even,)
                odds += (odd,)
            tiles = evens + odds
    components = ()
    for index in tl.static_range(COUNT):
        if CHANNELS_LAST:
            tile = tl.reshape(tiles[index], exists.shape)
        else:
            at = _planes(image, node, channel + index, FIELDS * DIMENSION)
            tile = tl.trans(tl.load(at, tl.trans(exists), 0.0))
        components += (tile.to(tl.float32),)
    return components


@triton.jit
def store_fields(
    components: Bundle,
    bias: Bundle,
    image: Bundle,
    node: Tile,
    fields: Tile,
    first: Scalar,
    COUNT: tl.constexpr,
    LEVELS: tl.constexpr,
    DIMENSION: tl.constexpr,
    FIELDS: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
    GROWTH: tl.constexpr,
) -> None:
    """Store `components * GROWTH + bias` from component `first` on.

    `bias` is (pointer, fields that have one), so that one compiled kernel serves with and without.
    """
    channel = fields * DIMENSION + first
    exists = (node < image[1])[:, None] & (fields < FIELDS)[None, :]
    tiles = ()
    for index in tl.static_range(COUNT):
        shift = tl.load(bias[0] + channel + index, fields < bias[1], 0.0).to(tl.float32)
        tile = components[index] * GROWTH + shift[None, :]
        tiles += (tile.to(image[0].dtype.element_ty),)
    if CHANNELS_LAST:
        for _ in tl.static_range((1 << LEVELS) - COUNT):
            tiles += (tiles[0],)
        for level in tl.static_range(LEVELS):
            joined = ()
            for index in tl.static_range(1 << (LEVELS - level - 1)):
                joined += (tl.join(tiles[index], tiles[index + (1 << (LEVELS - level - 1))]),)
            tiles = joined
        at, mask = _pixels(image, node, fields, first, COUNT, LEVELS, DIMENSION, FIELDS)
        tl.store(at, tl.reshape(tiles[0], at.shape), mask)
    else:
        for index in tl.static_range(COUNT):
            at = _planes(image, node, channel + index, FIELDS * DIMENSION)
            tl.store(at, tl.trans(tiles[index]), tl.trans(exists))
