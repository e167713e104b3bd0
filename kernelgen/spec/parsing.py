"""Turn a file or a Python mapping into YAML nodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from ..errors import SpecError
from .values import ObjectNode, Value

MAX_BYTES = 2**18


def parse_file(path: Path) -> Value:
    """Parse a YAML file. The parser itself reads byte order marks and line endings."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path}: cannot read the spec: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise SpecError(
            f"{path}: the file is over the limit of {MAX_BYTES // 1024} KiB for a spec."
        )
    try:
        documents = [node for node in yaml.compose_all(content, yaml.SafeLoader) if node.value]
    except yaml.MarkedYAMLError as error:
        raise SpecError(_syntax_message(path, error)) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise SpecError(f"{path}:{line}: {error.reason}. Save the spec as UTF-8 text.") from None
    except (ValueError, OverflowError):
        raise SpecError(f"{path}: invalid YAML: a \\U escape names no character.") from None
    except RecursionError:
        raise SpecError(f"{path}:1: the YAML is nested too deeply to be a spec.") from None
    if not documents:
        raise SpecError(f"{path}:1: the spec is empty. 'kernelgen init grid' prints a starter.")
    if len(documents) > 1:
        Value(documents[1], str(path)).fail("found a second YAML document. Keep one to a file.")
    return Value(documents[0], str(path))


def _syntax_message(path: Path, error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else str(path)
    message = f"{place}: invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} on line {error.context_mark.line + 1})"
    return message + (". Use spaces, not tabs." if "'\\t'" in message else ".")


class _Representer(yaml.representer.SafeRepresenter):
    """Also takes other libraries' mappings and scalars, such as OrderedDict and numpy.int64."""

    def represent_other(self, data: object) -> yaml.Node:
        if isinstance(data, Mapping):
            return self.represent_dict(dict(data))
        if isinstance(data, Sequence) and not isinstance(data, str):
            return self.represent_list(list(data))
        return ObjectNode(data)


_Representer.add_multi_representer(object, _Representer.represent_other)


def parse_mapping(mapping: Mapping[str, object]) -> Value:
    """Treat a Python mapping as the YAML that it would be saved as."""
    return Value(_Representer(sort_keys=False).represent_data(mapping), None)
