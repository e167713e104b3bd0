"""Read the features that a layer maps between."""

from collections.abc import Callable, Collection, Iterator, Mapping

from ..algebra.groupoids import Feature, NodeClass
from ..algebra.representations import Representation
from ..spec import Value

MAX_COMPONENTS = 256


def summand_names(value: Value, known: Collection[str]) -> Iterator[str]:
    """Read a name, or a direct sum written as a list or with `+`."""
    expected = f"a feature such as {list(known)[1]!r}, or a list of them"
    for item in value.items():
        for word in item.text(expected).split("+"):
            yield item.match(word.strip(), "feature", known)


def bounded_sum(
    value: Value, known: Collection[str], dimension: Callable[[str], int], most: int
) -> list[str]:
    """Read the summands' names, and refuse them as soon as they have over `most` components."""
    names = []
    components = 0
    for name in summand_names(value, known):
        names.append(name)
        components += dimension(name)
        if components > most:
            value.fail(
                f"the feature has over {most} components, which is the limit. "
                "Give the number of copies in Python instead: Layer(in_fields, out_fields)."
            )
    return names


def read_feature(value: Value, known: Mapping[str, Representation], node: NodeClass) -> Feature:
    """Read a feature of one class of node."""
    names = bounded_sum(value, known, lambda name: known[name].dimension, MAX_COMPONENTS)
    return Feature(" + ".join(names), {node: tuple(known[name] for name in names)})
