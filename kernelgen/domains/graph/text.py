"""Read text files of columns, as people save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 2**29

_COMMENT = re.compile(r"""("[^"]*")|(^|\s)(#|%|//).*|[\s,;]\{.*\}$""")
"""Quoted text is kept. The attributes that networkx writes after an edge count as a comment."""

Row = tuple[int, list[str]]


def lines(path: Path) -> list[str]:
    """Read a file's lines."""
    check_size(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}:{line}: this is no UTF-8 text. Save or unpack it as that."
        ) from None
    if "\0" in text:
        raise ValueError(f"{path}: this is no UTF-8 text. Save or unpack it as that.")
    return text.split("\n")


def check_size(path: Path) -> None:
    """Refuse a file that is too large, or no plain file."""
    if path.stat().st_size > MAX_BYTES or not path.is_file():
        raise ValueError(f"{path}: expected a plain file of at most {MAX_BYTES >> 20} MiB.")


def rows(path: Path) -> Iterator[Row]:
    """Yield the number and the fields of each line that has any, without comments."""
    for number, line in enumerate(lines(path), 1):
        line = _COMMENT.sub(r"\1", line.strip()).strip()
        bare = re.sub('"[^"]*"', "", line) if '"' in line else line
        separator = next((mark for mark in "\t;,|" if mark in bare), None)
        if bare != line:
            try:
                (fields,) = csv.reader([line], delimiter=separator or " ", skipinitialspace=True)
            except csv.Error as error:
                raise ValueError(f"{path}:{number}: {error}.") from None
        else:
            fields = line.split(separator)
        fields = [field.strip() for field in fields if field or separator != "\t"]
        if any(fields):
            yield number, fields
