"""From plans to the files of a package, and from those to the output folder."""

from .assembly import Package
from .cache import import_package
from .convolutions import render_package
from .folder import differences, write_package
from .templates import render

__all__ = ["Package", "differences", "import_package", "render", "render_package", "write_package"]
