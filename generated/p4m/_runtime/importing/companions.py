"""Import the modules between escnn's convolutions that depend on the order of the channels."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ..fields import FieldType
from ..normalisation import BatchNorm
from ..plan import Feature, Summand
from ..pooling import GroupPool
from .bases import Basis, change_of_basis
from .fitting import along


def basis_for(ours: FieldType, escnn_type: Any) -> Basis:
    """Return the change of basis between two types of equal width."""
    if ours.size != escnn_type.size:
        raise ValueError(
            f"escnn's type has {escnn_type.size} channels, but {ours} has {ours.size}."
        )
    return change_of_basis(ours.feature, escnn_type)


def _owners(ours: FieldType, escnn_type: Any) -> list[int]:
    """Return, for each of our channels, the escnn field that it comes from."""
    sizes = [field.size for field in escnn_type.representations]
    origins = basis_for(ours, escnn_type).matrix.padded()[0][0]
    owners: list[int] = np.repeat(np.arange(len(sizes)), sizes)[origins].tolist()
    return owners


def imported_norm(ours: FieldType, trained: Any) -> BatchNorm:
    """Return the `BatchNorm` with the statistics and parameters of an `InnerBatchNorm`."""
    sizes = [field.size for field in trained.in_type.representations]
    owners = np.reshape(_owners(ours, trained.in_type), (ours.fields, -1))
    ends = np.cumsum([summand.dimension for summand in ours.feature.summands])
    summands = np.split(owners, ends[:-1], axis=1)
    if any((part != part[:, :1]).any() for part in summands):
        raise ValueError(f"a summand of {ours} spans several of escnn's fields, each with a norm.")
    is_split = ours.fields * len(summands) > len(sizes)
    if is_split and not trained.track_running_stats:
        raise ValueError(f"it always measures whole fields, which {ours} splits.")

    # escnn has one of torch's norms for each size of field.
    inner = {size: trained.get_submodule(f"batch_norm_[{size}]") for size in set(sizes)}
    order = np.argsort(np.argsort(sizes, kind="stable"))
    norm = BatchNorm(
        ours, trained.eps, trained.momentum, trained.affine, trained.track_running_stats
    )
    by_summand = np.stack([part[:, 0] for part in summands], 1)
    by_invariant = by_summand.repeat([len(s.invariants) for s in ours.feature.summands], 1)
    for name, fields in (
        *(("weight", by_summand), ("running_var", by_summand)),
        *(("bias", by_invariant), ("running_mean", by_invariant)),
    ):
        if getattr(norm, name) is not None:
            values = torch.cat([getattr(inner[size], name) for size in sorted(inner)])
            getattr(norm.to(values), name).copy_(values[torch.from_numpy(order[fields])])
    if norm.num_batches_tracked is not None:
        norm.num_batches_tracked.copy_(inner[sizes[0]].num_batches_tracked)
    return norm


def imported_pool(ours: FieldType, trained: Any) -> GroupPool:
    """Return the `GroupPool` with the output of a `GroupPooling`, in the same order."""
    owners, count = _owners(ours, trained.in_type), len(trained.in_type.representations)
    dimensions = [summand.dimension for summand in ours.feature.summands] * ours.fields
    if owners == np.repeat(np.arange(len(dimensions)), dimensions).tolist():
        return GroupPool(ours)
    copies = ours.fields // count
    if owners != np.repeat(np.arange(count), copies * ours.feature.dimension).tolist():
        raise ValueError(
            f"{ours} holds escnn's fields in another order, so the pooled channels would be "
            "shuffled. Give the spec a feature that lists them as escnn's type does."
        )
    # Each of escnn's fields is several of ours, which have to be pooled as one.
    feature, blocks = ours.feature, np.eye(copies)
    invariants = np.kron(blocks, [row for part in feature.summands for row in part.invariants])
    whole = Summand(
        f"{copies} * {feature.name}",
        tuple(_rows(np.kron(blocks, matrix)) for matrix in feature.matrices()),
        _rows(invariants),
    )
    return GroupPool(replace(ours, feature=Feature(feature.elements, (whole,)), fields=count))


def _rows(matrix: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def imported_relabelling(before: FieldType, after: FieldType, trained: Any) -> nn.Module:
    """Return a frozen 1x1 convolution that does what a restriction or a reshuffle does."""
    axes, size = trained.in_type.gspace.dimensionality, before.size
    units = along(basis_for(before, trained.in_type).inverse)(torch.eye(size), 1)
    images = trained(trained.in_type(units.view(size, size, *[1] * axes))).tensor
    matrix = along(basis_for(after, trained.out_type).matrix)(images, 1).transpose(0, 1)
    cls: Any = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)[axes]
    layer: nn.Module = cls(size, after.size, *[1] * bool(axes), bias=False, device="meta")
    layer.weight = nn.Parameter(matrix.contiguous(), requires_grad=False)
    return layer
