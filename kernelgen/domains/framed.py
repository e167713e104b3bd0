"""What points and meshes share: irreps as e3nn writes them, and the symmetries of an edge."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..algebra.continuous import Rotations, Smooth, harmonic
from ..algebra.exact import Matrix
from ..runtime.framed.plan import Irrep
from ..spec import Spec, Value
from ..spec.values import quoted
from .features import terms

MAX_DEGREE = {2: 16, 3: 8}
MAX_COMPONENTS = 128

_ALIASES = {"trivial": "0e", "scalar": "0e", "pseudoscalar": "0o", "vector": "1o"}


class FramedLayer(NamedTuple):
    """`max_m` leaves out the parts of a kernel that turn faster about the edge."""

    name: str
    place: Value
    source: tuple[Irrep, ...]
    target: tuple[Irrep, ...]
    max_m: int | None


@dataclass(frozen=True, eq=False)
class FramedModel:
    """A spec of points or of a mesh, understood. Edges of one length are one class."""

    name: str
    domain: str
    group: Rotations
    layers: tuple[FramedLayer, ...]

    @property
    def edge_turns(self) -> list[Matrix]:
        """The infinitesimal turn that keeps an edge: in space, the one about axis 1."""
        return self.group.infinitesimal[1:2]

    def representation(self, irrep: Irrep) -> Smooth:
        """Return an irrep's exact matrices."""
        return harmonic(self.group.dimension, irrep.degree, irrep.is_pseudo)


def describe_framed(spec: Spec, domain: str, groups: Collection[str]) -> FramedModel:
    """Read a spec. The first of `groups` is the default."""
    spec.refuse_features()
    keys = spec.domain.keys({"type": domain}, ["group"])
    name = next(iter(groups))
    if given := keys.get("group"):
        name = given.match(
            re.sub(r"[()\s]", "", given.text(f"a group such as {name}")), "group", groups
        )
    group = Rotations(int(name[-1]), name.startswith("O"))
    example = "0e + 1o + 2e" if group.dimension == 3 else "0 + 1 + 2"
    layers = []
    for layer in spec.layers:
        settings = layer.settings.keys(
            {"in": example, "out": example}, ["max_m"] * (group.dimension == 3)
        )
        source, target = (tuple(_irreps(settings[end], group, example)) for end in ("in", "out"))
        max_m = settings["max_m"].integer(0, MAX_DEGREE[3]) if "max_m" in settings else None
        layers.append(FramedLayer(layer.name, layer.key, source, target, max_m))
    return FramedModel(spec.name, domain, group, tuple(layers))


def _irreps(value: Value, group: Rotations, example: str) -> Iterator[Irrep]:
    components = 0
    for item, word in terms(value, example):
        irrep = _irrep(item, word, group, example)
        components += irrep.size
        if components > MAX_COMPONENTS:
            value.fail(f"the feature has over {MAX_COMPONENTS} components, which is the limit.")
        yield irrep


def _irrep(item: Value, word: str, group: Rotations, example: str) -> Irrep:
    match = re.fullmatch(
        r"([0-9]+\s*x\s*)?([0-9]{1,3})([eo]?)", _ALIASES.get(word.lower(), word.lower())
    )
    if not match:
        item.fail(f"unknown feature {quoted(word)}. Expected a sum of irreps such as '{example}'.")
    if match[1] and int(match[1].strip("x \t")) != 1:
        item.fail(
            f"found {quoted(word)}, but a spec has no widths. Write '{match[2]}{match[3]}', and "
            "give the number of copies in Python: Layer(in_fields, out_fields, ...)."
        )
    degree, axes = int(match[2]), group.dimension
    if degree > MAX_DEGREE[axes]:
        item.fail(f"found the degree {degree}, over the limit of {MAX_DEGREE[axes]}.")
    natural = "eo"[degree % 2]
    parity = match[3] or natural
    if axes == 2 and degree and parity != natural:
        item.fail(f"in the plane, {quoted(word)} is the same irrep as '{degree}'. Write that.")
    size = 2 * degree + 1 if axes == 3 else 1 + bool(degree)
    is_pseudo = group.has_mirrors and parity != natural
    name = f"{degree}{parity}" if axes == 3 or is_pseudo else str(degree)
    return Irrep(name, degree, is_pseudo, size)
