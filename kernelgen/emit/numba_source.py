"""Prepare the numba module of a package."""

from collections.abc import Sequence

from ..runtime.plan import Program
from .butterflies import Library, Names
from .templates import render


def numba_source(programs: Sequence[Program], digest: str) -> str:
    """Print a function for each distinct butterfly, and which of them each program uses."""
    library = Library(Names(), lambda number: f"splat(out, {float(number)!r})")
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
    functions = library.functions
    uses_splat = any("splat(" in line for f in functions for line in f.shared + f.outputs)
    return render(
        "numba/kernels.py.j2",
        functions=functions,
        mixes=mixes,
        digest=digest,
        uses_splat=uses_splat,
    )
