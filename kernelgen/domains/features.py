"""Read the features that a layer maps between."""

from collections.abc import Collection, Iterator, Mapping

from ..algebra.groupoids import Feature, NodeClass
from ..algebra.representations import Representation
from ..spec import Value

MAX_COMPONENTS = 256


def summand_names(value: Value, known: Collection[str]) -> Iterator[str]:
    """Read a name, or a direct sum written as a list or with `+`."""
    for item in value.items():
        for word in item.text(f"a feature such as {list(known)[1]!r}, or a list of them").split(
            "+"
        ):
            yield item.match(word.strip(), "feature", known)


def read_feature(value: Value, known: Mapping[str, Representation], node: NodeClass) -> Feature:
    """Read a feature of one class of node."""
    summands = []
    components = 0
    for name in summand_names(value, known):
        summands.append(known[name])
        components += known[name].dimension
        if components > MAX_COMPONENTS:
            value.fail(
                f"the feature has over {MAX_COMPONENTS} components, which is the limit. "
                "Give the number of copies in Python instead: Layer(in_fields, out_fields)."
            )
    return Feature(" + ".join(part.name for part in summands), {node: tuple(summands)})
