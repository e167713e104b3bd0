"""Values of a spec, and the questions that a reader may ask of them.

YAML is only parsed, never constructed: scalars stay text until a reader asks for a number,
so no tag can run code, `on` is no boolean, and a repeated key is seen.
"""

import difflib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import yaml

from ..errors import SpecError

_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge|timestamp)")
_MERGE_TAG = "tag:yaml.org,2002:merge"
_MAX_MERGED = 64
_MAX_QUOTED = 60


def quoted(text: str) -> str:
    """Show the user's text in a message: short, on one line, and without control characters."""
    return repr(text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "...")


def advice(found: str, options: Iterable[str]) -> str:
    """Say what would do in place of `found`, leading with a near miss if there is one."""
    known = {option.casefold(): option for option in options}
    near = difflib.get_close_matches(found.casefold()[:_MAX_QUOTED], known, n=1)
    guess = f"Did you mean {known[near[0]]!r}? " if near else ""
    return f"{guess}Expected one of: {', '.join(known.values())}."


class ObjectNode(yaml.ScalarNode):
    """A Python object in a spec that is a mapping. It reads as its `str`."""

    def __init__(self, data: object) -> None:
        super().__init__("tag:yaml.org,2002:str", str(data))
        self.data = data


@dataclass(frozen=True)
class Value:
    """A YAML node, with the file and the keys that lead to it."""

    node: yaml.Node
    file: str | None
    path: str = ""

    def fail(self, message: str) -> NoReturn:
        """Refuse the spec, pointing at this value."""
        mark = self.node.start_mark
        place = f"{self.file}:{mark.line + 1}:{mark.column + 1}" if self.file else "spec"
        raise SpecError(": ".join(filter(None, (place, self.path, message))))

    def text(self, expected: str = "a name") -> str:
        """Read a scalar as it is written."""
        if not isinstance(self.node, yaml.ScalarNode) or self._is_empty():
            self._unexpected(expected)
        return str(self.node.value).strip()

    def integer(self, low: int, high: int, alternative: str = "") -> int:
        """Read a whole number within bounds."""
        expected = f"a whole number from {low} to {high}{alternative}" if low < high else str(low)
        digits = re.fullmatch(r"\+?([0-9]{1,9})(\.0*)?", self.text(expected))
        if not digits or not low <= int(digits[1]) <= high:
            self._unexpected(expected)
        return int(digits[1])

    def boolean(self) -> bool:
        """Read true or false."""
        return self.choice("value", ("true", "false", "yes", "no")) in ("true", "yes")

    def is_word(self, word: str) -> bool:
        """Tell whether this is a given scalar, in any letter case."""
        return isinstance(self.node, yaml.ScalarNode) and self.node.value.strip().lower() == word

    def file_path(self, expected: str) -> Path:
        """Read a path, which is relative to the spec."""
        return Path(self.file or "").parent / os.path.expanduser(self.text(expected))

    def python_object(self) -> object:
        """Return the object, such as a graph, that a mapping holds here in place of plain data."""
        return self.node.data if isinstance(self.node, ObjectNode) else None

    def choice(self, what: str, options: Collection[str]) -> str:
        """Read one of `options`, in any letter case."""
        return self.match(self.text(f"one of: {', '.join(options)}"), what, options)

    def match(self, word: str, what: str, options: Collection[str]) -> str:
        """Return the option that `word`, a part of this value, names in any letter case."""
        for option in options:
            if option.casefold() == word.casefold():
                return option
        self.fail(f"unknown {what} {quoted(word)}. {advice(word, options)}")

    def is_list(self) -> bool:
        """Tell whether this is a YAML sequence."""
        return isinstance(self.node, yaml.SequenceNode)

    def is_mapping(self) -> bool:
        """Tell whether this is a YAML mapping."""
        return isinstance(self.node, yaml.MappingNode)

    def items(self) -> list["Value"]:
        """Read a list. A lone value counts as a list of one."""
        if not self.is_list():
            return [self]
        if not self.node.value:
            self.fail("found an empty list, expected at least one item.")
        return [self._child(node, self.path) for node in self.node.value]

    def as_list(self) -> "Value":
        """Return a list that holds just this value."""
        node = yaml.SequenceNode("tag:yaml.org,2002:seq", [self.node], self.node.start_mark)
        return Value(node, self.file, self.path)

    def pairs(self, expected: str) -> list[tuple["Value", "Value"]]:
        """Read a mapping as (key, value), with `<<` merged in and repeated keys refused."""
        found: dict[str, tuple[Value, Value]] = {}
        mappings = [self]
        for mapping in mappings:
            if len(mappings) > _MAX_MERGED:
                self.fail(f"'<<' merges more than {_MAX_MERGED} mappings, or one into itself.")
            if not isinstance(mapping.node, yaml.MappingNode):
                mapping._unexpected(expected)
            own: dict[str, Value] = {}
            for key_node, node in mapping.node.value:
                key = self._child(key_node, self.path)
                name = key.text("a key")
                key._refuse_repeat(own.get(name))
                own[name] = key
                if key_node.tag == _MERGE_TAG:
                    mappings += self._child(node, self.path).items()
                else:
                    label = name if name.isidentifier() else quoted(name)
                    path = f"{self.path}.{label}" if self.path else label
                    found.setdefault(name, (key, self._child(node, path)))
        return list(found.values())

    def keys(
        self, required: Mapping[str, str], optional: Collection[str] = ()
    ) -> dict[str, "Value"]:
        """Read a mapping with known keys. `required` gives an example value for each."""
        known = [*required, *optional]
        keys: dict[str, Value] = {}
        values: dict[str, Value] = {}
        for key, value in self.pairs(f"a mapping with the keys {', '.join(known)}"):
            name = key.choice("key", known)
            key._refuse_repeat(keys.get(name))
            keys[name], values[name] = key, value
        for name, example in required.items():
            if name not in values:
                found = ", ".join(values) or "no keys"
                self.fail(f"missing key {name!r}; found {found}. Add, say, '{name}: {example}'.")
        return values

    def _child(self, node: yaml.Node, path: str) -> "Value":
        child = Value(node, self.file, path)
        if not _PLAIN_TAG.fullmatch(node.tag):
            child.fail(f"found the tag {quoted(node.tag)}. A spec is plain data: remove the tag.")
        return child

    def _refuse_repeat(self, earlier: "Value | None") -> None:
        if earlier is not None:
            line = f", first given on line {earlier.node.start_mark.line + 1}" if self.file else ""
            self.fail(f"repeated key {quoted(self.text())}{line}. Keep one, or rename the other.")

    def _is_empty(self) -> bool:
        return self.node.tag.endswith(":null") or self.node.value == ""

    def _unexpected(self, expected: str) -> NoReturn:
        if isinstance(self.node, yaml.ScalarNode):
            found = "nothing" if self._is_empty() else quoted(self.node.value)
        else:
            found = "a list" if self.is_list() else "a mapping"
        self.fail(f"found {found}, expected {expected}.")
