"""Import a package without an output folder, through the user's cache."""

import hashlib
import importlib
import os
import sys
import threading
from pathlib import Path
from types import ModuleType

from .assembly import Package
from .folder import write_package

_IMPORTING = threading.Lock()


def import_package(package: Package, meaning: str) -> ModuleType:
    """Write a package to the cache and import it.

    The module is named by `meaning`, which no upgrade changes, so that pickled models find it.
    """
    name = f"{package.name}_{hashlib.sha256(meaning.encode()).hexdigest()[:12]}"
    with _IMPORTING:
        if name not in sys.modules:
            folder = _cache() / package.digest / name
            write_package(package, folder, force=True)
            # Spawned workers inherit the path, and so can unpickle layers.
            sys.path.append(str(folder.parent))
            importlib.invalidate_caches()
        return importlib.import_module(name)


def _cache() -> Path:
    if folder := os.environ.get("KERNELGEN_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelgen"
