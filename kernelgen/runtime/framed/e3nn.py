"""`from_e3nn`. It reads e3nn's modules by calling them, so it needs none of their conventions."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

from .fields import FieldType

Harmonics = Callable[[Tensor], Tensor]

_TOLERANCE = 1e-4
"""e3nn's constants may have been rounded to float32. A kernel that we lack misses by far more."""


def from_e3nn(
    ours: Any, product: Any, harmonics: Harmonics, radial: Any, *, backend: str = "auto"
) -> Any:
    """Return a layer of the class `ours` that computes an e3nn convolution, or say why none does.

    `layer(x, edge_index, vectors, features)` is then the sum at each target of
    `product(x[source], harmonics(vectors), radial(features))`.

    Args:
        product: A TensorProduct of "uvu" or "uvw" paths, with `shared_weights=False`.
        harmonics: The model's SphericalHarmonics, or a function that calls them.
        radial: The last radial layer: a linear module, or its matrix [features, weights].
        backend: As in the layer's constructor.
    """
    if not (isinstance(ours, type) and hasattr(ours, "plan")):
        raise TypeError(f"from_e3nn expects a layer's class such as Conv, got {ours!r}")
    if not all(hasattr(product, name) for name in ("instructions", "irreps_in2", "weight_numel")):
        raise TypeError(f"from_e3nn expects e3nn's TensorProduct, got {type(product).__name__}")
    if not callable(harmonics):
        raise TypeError(f"harmonics must be a module or a function of vectors, got {harmonics!r}")
    try:
        with torch.no_grad():
            _check_paths(ours, product)
            matrix = _matrix(radial, product.weight_numel)
            layer = _converted(ours, product, harmonics, matrix)
            _compare(layer, product, harmonics, matrix)
    except ValueError as error:
        raise ValueError(f"cannot import this {type(product).__name__}: {error}") from None
    converted = ours(
        layer.in_type.fields,
        layer.out_type.fields,
        len(matrix),
        mixing=layer.mixing,
        backend=backend,
        device=matrix.device,
        dtype=matrix.dtype,
    )
    converted.load_state_dict(layer.state_dict())
    return converted.train(product.training)


def _check_paths(ours: Any, product: Any) -> None:
    space, kernel = ours.plan.space, ours.plan.kernel
    if space.axes != 3:
        raise ValueError(f"e3nn works in space, and {ours.__name__} is a layer of {space.group}.")
    ends = (
        ("input", product.irreps_in1, kernel.source),
        ("output", product.irreps_out, kernel.target),
    )
    for end, irreps, side in ends:
        found = [(ir.l, space.has_mirrors and ir.p != (-1) ** ir.l) for _, ir in irreps]
        if found != [(irrep.degree, irrep.is_pseudo) for irrep in side.irreps]:
            names = " + ".join(irrep.name for irrep in side.irreps)
            raise ValueError(
                f"its {end} is {irreps}, but that of {ours.__name__} is {names}. The spec must "
                "list the same summands in the same order, one for each path that is kept apart."
            )
    if product.shared_weights:
        raise ValueError("all edges share its weights. Build it with shared_weights=False.")
    for path in product.instructions:
        if path.connection_mode not in ("uvu", "uvw") or not path.has_weight:
            found_path = f"a {path.connection_mode!r} path" + " without weights" * (
                not path.has_weight
            )
            raise ValueError(f"it has {found_path}. A layer has weighted 'uvu' and 'uvw' paths.")


def _matrix(radial: Any, weights: int) -> Tensor:
    """Return [features, weights]. e3nn's own radial layers scale their matrix as they apply it."""
    if isinstance(radial, torch.nn.Module) and hasattr(radial, "weight"):
        features = getattr(radial, "in_features", None) or radial.get_parameter("weight").shape[0]
        basis = torch.eye(features).to(radial.get_parameter("weight"))
        matrix, opposite = radial(basis), radial(-basis)
        if not torch.allclose(matrix, -opposite) or not torch.allclose(
            radial(2 * basis), 2 * matrix
        ):
            raise ValueError(
                "the last radial layer has a bias or an activation. For a bias, append a 1 to the "
                "features, and give the matrix with the bias as its last row."
            )
        radial = matrix
    if not isinstance(radial, Tensor) or radial.shape[1:] != (weights,):
        found = list(radial.shape) if isinstance(radial, Tensor) else type(radial).__name__
        raise ValueError(
            f"radial must be the last radial layer alone, or its matrix [features, {weights}], "
            f"got {found}."
        )
    return radial.detach()


def _converted(ours: Any, product: Any, harmonics: Harmonics, matrix: Tensor) -> Any:
    """Project each path's kernel, for an edge along its frame's axis, on the basis."""
    sources, targets = ([n for n, _ in end] for end in (product.irreps_in1, product.irreps_out))
    mixes = any(path.connection_mode == "uvw" for path in product.instructions)
    mixing = "full" if mixes else "none" if len({*sources, *targets}) == 1 else "nodes"
    with torch.random.fork_rng([]):
        like = {"device": "cpu", "dtype": torch.float64}
        layer = ours(sources, targets, len(matrix), mixing=mixing, backend="torch", **like)
    for identity in (*layer.before.values(), *layer.after):
        torch.nn.init.eye_(identity)
    plan, basis = layer.plan, layer.plan.kernel.basis()
    weights, start = layer.matrices(layer.weight.zero_()), 0
    along = harmonics(matrix.new_tensor([[0, 1, 0]]))
    if along.shape != (1, product.irreps_in2.dim):
        raise ValueError(f"it expects harmonics of {product.irreps_in2}, got {along.shape[-1]}.")
    for path in product.instructions:
        i, j, shape = path.i_in1, path.i_out, path.path_shape
        spans = plan.kernel.target.spans[j], plan.kernel.source.spans[i]
        own = [n for n, pair in enumerate(plan.pairs) if pair == (i, j)]
        members = torch.from_numpy(basis[own][:, *spans]).flatten(1)
        factors = matrix[:, start:][:, : prod(shape)].unflatten(1, shape).cpu().double()
        for copy in range(shape[1]):
            number = start + copy * prod(shape[2:])
            kernel = _kernel(layer.in_type, layer.out_type, product, path, along, number).flatten()
            shares = members @ kernel / members.square().sum(1)
            if (kernel - shares @ members).norm() > _TOLERANCE * kernel.norm():
                a, f = product.irreps_in1[i].ir, product.irreps_in2[path.i_in2].ir
                raise ValueError(
                    f"the path {a} x {f} -> {product.irreps_out[j].ir} is not among the kernels of "
                    f"{ours.__name__}: max_m cuts it, or its filter is no harmonic of "
                    f"{plan.space.group}. Under O3 those are 0e, 1o, 2e and so on."
                )
            part = factors[:, :, copy]
            part = part.diag_embed() if mixes and part.dim() == 2 else part
            for n, share in zip(own, shares, strict=True):
                weights[n][*map(slice, part.shape)] += share * part
        start += prod(shape)
    return layer


def _kernel(
    source: FieldType, target: FieldType, product: Any, path: Any, along: Tensor, weight: int
) -> Tensor:
    """Return K[out, in] between the first fields of a path, when one of its weights is 1."""
    size = source.summands[path.i_in1].size
    x, weights = along.new_zeros(size, source.size), along.new_zeros(size, product.weight_numel)
    source.split(x)[path.i_in1][:, 0].diagonal().fill_(1)
    weights[:, weight] = 1
    y: Tensor = product(x, along.expand(size, -1), weights)
    return target.split(y)[int(path.i_out)][:, 0].T.cpu().double()


def _compare(layer: Any, product: Any, harmonics: Harmonics, matrix: Tensor) -> None:
    """One direction fixes the rest only if the filter is made of harmonics of the direction."""
    generator, edges = torch.Generator().manual_seed(0), 4
    x, vectors, features = (
        torch.randn(edges, width, generator=generator, dtype=torch.float64, device="cpu")
        for width in (layer.in_type.size, 3, len(matrix))
    )
    found = layer(x, torch.arange(edges, device="cpu").expand(2, -1), vectors, features)
    wanted = product(x.to(matrix), harmonics(vectors.to(matrix)), features.to(matrix) @ matrix)
    if not (found - wanted.to(found)).norm() <= _TOLERANCE * found.norm():
        raise ValueError(
            "its filter is not a function of the edge's direction in e3nn's axes. Harmonics need "
            "normalize=True; put powers of the length in the radial features."
        )
