"""What a check found."""

from dataclasses import dataclass
from typing import NamedTuple


class Row(NamedTuple):
    """The error after a module, or after the function that is to blame.

    Attributes:
        path: The module's name in the model. For a function, that of the module that calls it.
        name: The module's class, or the function.
        moves_as: How the output follows the symmetry, or None if it does not.
        error: The greatest difference, as a share of the greatest entry.
        line: Where a function is called.
    """

    path: str
    name: str
    moves_as: str | None
    error: float
    line: str = ""

    @property
    def label(self) -> str:
        """The step, as the table names it."""
        if self.line:
            return f"{self.name} in {self.path or 'the model'} ({self.line})"
        return f"{self.path or 'the model'} ({self.name})"


@dataclass(frozen=True, repr=False)
class Result:
    """A check's outcome, which is true if it passed.

    Attributes:
        mode: "eval" or "training": that of the rows, and of the fault if there is one.
        symmetries: What the outputs were checked under.
        outputs: A row for each tensor that the model returns.
    """

    rows: tuple[Row, ...]
    outputs: tuple[Row, ...]
    mode: str
    symmetries: str
    culprit: Row | None = None
    cause: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the model is equivariant."""
        return self.culprit is None

    @property
    def error(self) -> float:
        """The outputs' greatest relative error."""
        return max(row.error for row in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.culprit is None:
            outputs = ", ".join(str(row.moves_as) for row in self.outputs)
            return f"Equivariant under {self.symmetries}, to {self.error:.0e}. Output: {outputs}."
        return (
            f"Not equivariant in {self.mode} mode. {self.culprit.label} is the first to break the "
            f"symmetry: {self.cause}"
        )

    def __str__(self) -> str:
        width = max(len(row.label) for row in self.rows)
        lines = [f"{'after':{width}}  {'error':>7}  moves as"]
        for row in self.rows:
            mark = "  <-- first fault" if row is self.culprit else ""
            lines.append(f"{row.label:{width}}  {row.error:7.0e}  {row.moves_as or '?'}{mark}")
        return "\n".join([*lines, "", repr(self)])
