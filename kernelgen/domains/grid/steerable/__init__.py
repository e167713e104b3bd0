"""Grids under rotations that they lack: kernels are solved on rings or shells, and then sampled."""

from collections.abc import Iterator
from dataclasses import dataclass

from ....algebra.groupoids import Feature
from ....algebra.representations import Representation
from ....spec import Spec, Value
from ...model import Layer, Model
from ...stencils import Shape, counted_entries, stencil_layer
from .groups import is_steerable
from .rings import RING_KEYS, Ring, read_rings
from .steering import Steering, read_steering

__all__ = ["Ring", "SteerableLayer", "Steering", "describe_steerable", "is_steerable"]

MAX_SIZE = {2: 31, 3: 11}


@dataclass(frozen=True, eq=False, kw_only=True)
class SteerableLayer(Layer):
    """A layer of `steering.whole`, from the sum of `sources` to that of `targets`.

    As a plain layer, it is the one of `steering.carrier` whose kernels compute it.
    """

    steering: Steering
    sources: tuple[Representation, ...]
    targets: tuple[Representation, ...]
    rings: tuple[Ring, ...]

    @property
    def group(self) -> str:
        """The name of the whole group."""
        return self.steering.name


def describe_steerable(spec: Spec, group: Value, axes: int, lattice: str, shape: Shape) -> Model:
    """Read a spec whose group `is_steerable`."""
    steering = read_steering(group, axes, spec.features)
    return Model(spec.name, "grid", steering.name, tuple(_layers(spec, steering, shape)), lattice)


def _layers(spec: Spec, steering: Steering, shape: Shape) -> Iterator[Layer]:
    entries = 0
    subgroups: dict[str, Steering] = {}
    for layer in spec.layers:
        examples = {"in": "trivial", "out": "vector", "size": "5"}
        settings, own = layer.settings.keys(examples, ["group", *RING_KEYS]), steering
        if subgroup := settings.get("group"):
            if subgroup.text("a subgroup") not in subgroups:
                subgroups[subgroup.text()] = steering.restricted(subgroup)
            own = subgroups[subgroup.text()]
        parts = [tuple(own.features.summands(settings[end])) for end in ("in", "out")]
        stencil = shape(settings, own.exact)
        entries = counted_entries(entries, layer.key, stencil, *parts)
        symmetry = own.exact if own.is_exact else own.carrier
        source, target = (
            Feature(
                " + ".join(part.name for part in end),
                {symmetry.node: tuple(own.under(symmetry, part, layer.key) for part in end)},
            )
            for end in parts
        )
        if own.is_exact:
            for key in set(RING_KEYS) & set(settings):
                settings[key].fail(f"the grid has all of {own.name}, so the layer needs no rings.")
        else:
            _check_size(settings["size"], stencil, own.name)
        plain = stencil_layer(layer.name, layer.key, symmetry, source, target, stencil, False)
        yield (
            plain
            if own.is_exact
            else SteerableLayer(
                **vars(plain),
                steering=own,
                sources=parts[0],
                targets=parts[1],
                rings=read_rings(settings, stencil[0], len(stencil)),
            )
        )


def _check_size(value: Value, stencil: tuple[int, ...], group: str) -> None:
    if len(set(stencil)) > 1:
        value.fail(f"found {list(stencil)}, but the rings of {group} need equal sides.")
    if stencil[0] > (most := MAX_SIZE[len(stencil)]):
        value.fail(f"found {stencil[0]}, over the limit of {most} for a layer of {group}.")
