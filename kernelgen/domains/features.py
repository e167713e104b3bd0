"""Read the features that a layer maps between."""

from collections.abc import Mapping

from ..algebra.groupoids import Feature, NodeClass
from ..algebra.representations import Representation
from ..spec import Value

MAX_COMPONENTS = 256


def read_feature(value: Value, known: Mapping[str, Representation], node: NodeClass) -> Feature:
    """Read a name, or a direct sum written as a list or with `+`."""
    summands = []
    components = 0
    for item in value.items():
        for word in item.text("a feature such as 'regular', or a list of them").split("+"):
            summands.append(known[item.match(word.strip(), "feature", known)])
            components += summands[-1].dimension
            if components > MAX_COMPONENTS:
                value.fail(
                    f"the feature has over {MAX_COMPONENTS} components, which is the limit. "
                    "Give the number of copies in Python instead: Layer(in_fields, out_fields)."
                )
    return Feature(" + ".join(part.name for part in summands), {node: tuple(summands)})
