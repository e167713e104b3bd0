"""Write a package to disk without ever losing a file that kernelgen did not write."""

import hashlib
import json
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from filelock import FileLock

from ..errors import OutputError
from .assembly import Package
from .templates import render

MANIFEST = "kernelgen-manifest.json"

_ENTRY = "__init__.py"
_WORKROOM = "__pycache__"

Manifest = dict[str, list[str]]
"""For each file, the hashes that mean "as kernelgen wrote it". Several only while it is writing."""


def differences(package: Package, folder: Path) -> list[str]:
    """Describe each way in which a folder is not this package."""
    try:
        manifest, wanted = _read_manifest(folder), _hashes(package.files)
        found = []
        for name in sorted(wanted.keys() | manifest.keys()):
            current = _hash_on_disk(folder / name)
            if name not in wanted:
                found += [f"{name} is stale"] * (current is not None)
            elif current != wanted[name][0]:
                found.append(f"{name} is missing" if current is None else f"{name} differs")
    except OSError as error:
        raise OutputError(f"{error.filename or folder}: cannot read: {error.strerror}.") from None
    return found or [f"{MANIFEST} differs"] * (manifest != wanted)


def write_package(package: Package, folder: Path, force: bool = False) -> list[Path]:
    """Bring a folder up to date, and return the backups that `force` made."""
    try:
        if _has_readable_manifest(folder) and not differences(package, folder):
            return []
        (folder / _WORKROOM).mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _WORKROOM / "build.lock"):
            return _write(package, folder, force)
    except OSError as error:
        raise OutputError(f"{error.filename or folder}: cannot write: {error.strerror}.") from None


def _write(package: Package, folder: Path, force: bool) -> list[Path]:
    backups = []
    if not force:
        _refuse_to_lose_work(package, folder)
    if force and not _has_readable_manifest(folder):
        backups.append(_set_aside(folder / MANIFEST))
    backups += [_set_aside(folder / name) for name in _endangered(package, folder) if force]
    if not differences(package, folder):  # another process may have been first
        return backups

    # Until the last step the package refuses to be imported, and the manifest knows both the old
    # and the new files. So an interrupted build is never half used, and can simply be run again.
    old, new = _read_manifest(folder), _hashes(package.files)
    unfinished = render("package/unfinished.py.j2")
    both = {name: [*old.get(name, ()), *new.get(name, ())] for name in sorted(old | new)}
    both[_ENTRY].append(_hash(unfinished.encode()))
    _replace(folder, MANIFEST, _manifest_text(both))
    _replace(folder, _ENTRY, unfinished)
    for name in old.keys() - new.keys():
        (folder / name).unlink(missing_ok=True)
    for name in sorted(package.files, key=lambda name: name == _ENTRY):
        _replace(folder, name, package.files[name])
    _replace(folder, MANIFEST, _manifest_text(new))
    return backups


def _refuse_to_lose_work(package: Package, folder: Path) -> None:
    if endangered := _endangered(package, folder):
        raise OutputError(
            f"{folder}: nothing was written, since these files would be lost:\n"
            + "".join(f"  {name}: {why}\n" for name, why in endangered.items())
            + "Move them, choose another folder with -o, or pass --force to keep them as *.bak."
        )


def _endangered(package: Package, folder: Path) -> dict[str, str]:
    """Return the files that a build would replace or remove, though it did not write them."""
    manifest, wanted = _read_manifest(folder), _hashes(package.files)
    names = sorted(wanted.keys() | manifest.keys())
    parents = sorted({parent for name in names for parent in Path(name).parents[:-1]})
    in_the_way = [p for p in parents if (folder / p).is_symlink() or (folder / p).is_file()]
    endangered = {
        parent.as_posix(): "a file or a link, where a folder must go"
        for parent in in_the_way
        if not any(above in in_the_way for above in parent.parents)
    }
    for name in names:
        ours = None, *manifest.get(name, ()), *wanted.get(name, ())
        is_reachable = not any(parent in in_the_way for parent in Path(name).parents)
        if is_reachable and _hash_on_disk(folder / name) not in ours:
            edited = name in manifest
            endangered[name] = (
                "edited since it was generated" if edited else "not written by kernelgen"
            )
    return endangered


def _set_aside(path: Path) -> Path:
    names = (f"{path.name}{f'.{number}' if number else ''}.bak" for number in count())
    return path.rename(next(p for p in map(path.with_name, names) if not os.path.lexists(p)))


def _replace(folder: Path, name: str, text: str) -> None:
    path, staged = folder / name, folder / _WORKROOM / "staged"
    path.parent.mkdir(parents=True, exist_ok=True)
    staged.write_bytes(text.encode())
    staged.replace(path)
    # Python would trust bytecode from a source of the same size, written in the same second.
    for bytecode in (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc"):
        bytecode.unlink(missing_ok=True)


def _hash(content: bytes) -> str:
    """Hash a file. Git's conversion of line endings is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _hash_on_disk(path: Path) -> str | None:
    if not os.path.lexists(path):
        return None
    return _hash(path.read_bytes()) if path.is_file() else "not a file"


def _hashes(files: Mapping[str, str]) -> Manifest:
    return {name: [_hash(text.encode())] for name, text in files.items()}


def _manifest_text(manifest: Manifest) -> str:
    lines = (f"  {json.dumps(name)}: {json.dumps(hashes)}" for name, hashes in manifest.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _has_readable_manifest(folder: Path) -> bool:
    try:
        _read_manifest(folder)
    except OutputError:
        return False
    return True


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        manifest = {name: list(hashes) for name, hashes in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        manifest = None
    if manifest is None or any(Path(name).anchor or ".." in Path(name).parts for name in manifest):
        raise OutputError(
            f"{path}: the manifest is damaged, so generated files cannot be told from yours. "
            "Pass --force to build anyway and keep what differs as *.bak."
        )
    return manifest
