"""Prepare the numba module of a package."""

from collections.abc import Sequence

from ..runtime.plan import Program
from .butterflies import Library, Names
from .templates import render


def numba_source(programs: Sequence[Program], digest: str) -> str:
    """Print a function for each distinct butterfly, and which of them each program uses."""
    library = Library(Names(), lambda number: repr(float(number)))
    mixes = {
        program.name: {
            "patch": [library.to_irreps(butterfly, program) for butterfly in program.patch],
            "synthesis": [library.from_irreps(butterfly, program) for butterfly in program.target],
            "analysis": [
                library.to_irreps(butterfly, program)
                for butterfly in program.target
                if butterfly.slots
            ],
        }
        for program in programs
    }
    return render("numba/kernels.py.j2", functions=library.functions, mixes=mixes, digest=digest)
