"""What `verify` and `bench` return. Each prints as a table."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..tables import text_table


@dataclass(frozen=True)
class Check:
    """The relative errors of one back end, by what was compared."""

    layer: str
    device: str
    backend: str
    dtype: str
    tolerance: float
    errors: dict[str, float]

    @property
    def passed(self) -> bool:
        """Whether every error is under the tolerance. NaN is not."""
        return all(error < self.tolerance for error in self.errors.values())


@dataclass(frozen=True)
class Inexact:
    """A layer's relative error under a symmetry outside its `exact` group. It fails nothing."""

    layer: str
    exact: str
    symmetry: str
    error: float


@dataclass(frozen=True, repr=False)
class Verification:
    """Every check that ran, and why the others could not."""

    checks: list[Check]
    skipped: list[str]
    inexact: list[Inexact] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether all checks passed."""
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data."""
        checks = [asdict(check) | {"passed": check.passed} for check in self.checks]
        inexact = {"inexact": [*map(asdict, self.inexact)]} if self.inexact else {}
        return {"passed": self.passed, "checks": checks, "skipped": self.skipped} | inexact

    def __repr__(self) -> str:
        rows = (
            [
                *(c.layer, c.device, c.backend, c.dtype),
                *(f"{error:.0e}" for error in (*c.errors.values(), c.tolerance)),
                "ok" if c.passed else "FAILED",
            ]
            for c in self.checks
        )
        numbers = [*self.checks[0].errors, "limit", "result"]
        table = text_table(["layer", "device", "back end", "dtype"], numbers, rows)
        if self.inexact:
            others = ([i.layer, i.exact, i.symmetry, f"{i.error:.1e}"] for i in self.inexact)
            table += "\n\nThose are the exact symmetries. Of the others, on smooth inputs:\n\n"
            table += text_table(["layer", "exact", "sampled symmetry"], ["error"], others)
        passed = sum(check.passed for check in self.checks)
        summary = f"{passed} of {len(self.checks)} checks passed. Errors are relative."
        return "\n".join([table, "", *(f"Not checked: {why}" for why in self.skipped), summary])


@dataclass(frozen=True)
class Timing:
    """Median seconds for a layer, and for its dense baseline."""

    layer: str
    in_channels: int
    out_channels: int
    backend: str
    training: float
    dense_training: float
    inference: float
    dense_inference: float
    error: float


@dataclass(frozen=True, repr=False)
class Benchmark:
    """Timings on one machine."""

    hardware: str
    dtype: str
    batch: int
    size: int
    timings: list[Timing]
    inputs: str
    baseline: str

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data."""
        return asdict(self)

    def __repr__(self) -> str:
        rows = (
            [
                *(t.layer, t.backend, f"{t.in_channels} -> {t.out_channels}"),
                f"{t.training * 1e3:.2f}",
                f"{t.dense_training / t.training:.2f}x",
                f"{t.inference * 1e3:.2f}",
                f"{t.dense_inference / t.inference:.2f}x",
                f"{t.error:.0e}",
            ]
            for t in self.timings
        )
        ratio = f"vs {self.baseline}"
        numbers = ["channels", "training ms", ratio, "inference ms", ratio, "error"]
        return (
            f"{self.hardware}; {self.dtype}; {self.inputs}"
            f"\n\n{text_table(['layer', 'back end'], numbers, rows)}\n\n"
            "The error is relative to float64."
        )
