"""Put a page or a figure on disk, whole or not at all."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import OutputError
from ..spec import Source

PAGE_SUFFIXES = (".html", ".htm")
IMAGE_SUFFIXES = (".svg", ".png", ".pdf")


def destination(file: str | os.PathLike[str], suffixes: Sequence[str], spec: Source) -> Path:
    """Refuse a bad path before any work is done."""
    path = Path(file)
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path}: expected a name that ends in {' or '.join(suffixes)}.")
    if not os.path.isdir(path.parent):
        raise OutputError(f"{path}: there is no folder {path.parent}.")
    if os.path.exists(path):
        if not path.is_file():
            raise OutputError(f"{path}: this is not a file. Choose another name.")
        if not isinstance(spec, Mapping) and os.path.exists(spec) and path.samefile(spec):
            raise OutputError(f"{path}: this is the spec itself. Choose another name.")
    return path


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file, or the one that it links to, in one step."""
    target = Path(os.path.realpath(path))
    try:
        with TemporaryDirectory(prefix=".kernelgen-", dir=target.parent) as folder:
            staged = Path(folder) / "staged"
            staged.write_bytes(content)
            staged.replace(target)
    except OSError as error:
        raise OutputError(f"{path}: cannot write the file: {error.strerror}.") from None
