"""Arguments, messages and exit codes: 0 is success, 1 a failed check, 2 bad input."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from . import api
from .errors import KernelgenError, StaleError
from .report import Summary
from .trials.results import Benchmark, Verification

app = typer.Typer(
    help="Exact equivariant layers from a YAML spec, as Triton, numba and PyTorch code.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
Layer = Annotated[str | None, typer.Option(metavar="NAME", help="Only this layer.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


@app.command()
def build(
    spec: Spec,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where the package goes.")
    ] = Path("generated"),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if the package is out of date.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Rename edited or foreign files in the way to *.bak.")
    ] = False,
) -> None:
    """Write the package DIR/<name>/."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as backups:
        folder = api.build(spec, output, check=check, force=force)
    for backup in backups:
        print(backup.message)
    print(f"{folder} is up to date." if check else f"Built {folder}.")


@app.command()
def inspect(
    spec: Spec,
    layer: Layer = None,
    width: Annotated[int, typer.Option(help="For graphs: count weights at this many fields.")] = 64,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="N", help="Draw this class; may be repeated."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an interactive page.")
    ] = None,
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a figure: .svg, .png or .pdf.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the classes, their constraints and the weight sharing."""
    report = api.inspect(spec, layer, width=width, classes=classes, html=html, image=image)
    console = Console()
    if (html or image) and not as_json:
        print(f"Wrote {' and '.join(str(path) for path in (html, image) if path)}.")
    elif console.is_terminal and not as_json:
        console.print(report)
    else:
        _show(report, as_json)


@app.command()
def verify(spec: Spec, layer: Layer = None, as_json: Json = False) -> None:
    """Check symmetry, gradients and the back ends' agreement on this machine's devices."""
    verification = api.verify(spec, layer)
    _show(verification, as_json)
    if not verification.passed:
        raise typer.Exit(1)


@app.command()
def bench(
    spec: Spec,
    layer: Layer = None,
    fields: Annotated[
        list[int] | None,
        typer.Option(help="A width in fields; may be repeated.", show_default="by domain"),
    ] = None,
    batch: Annotated[int | None, typer.Option(show_default="by domain and device")] = None,
    size: Annotated[
        int | None,
        typer.Option(help="The side of the images.", show_default="by the number of axes"),
    ] = None,
    level: Annotated[int, typer.Option(help="The level of the icosahedral grid or mesh.")] = 4,
    device: Annotated[str | None, typer.Option(show_default="cuda if there is one")] = None,
    dtype: Annotated[str, typer.Option(help="float32, float64, bfloat16 or float16.")] = "float32",
    as_json: Json = False,
) -> None:
    """Time the layers against their dense baseline on this machine."""
    benchmark = api.bench(
        spec, layer, fields=fields, batch=batch, size=size, level=level, device=device, dtype=dtype
    )
    _show(benchmark, as_json)


@app.command()
def init(domain: Annotated[str, typer.Argument(metavar="TYPE")] = "grid") -> None:
    """Print a commented starter spec."""
    print(api.init(domain), end="")


def _show(result: Summary | Verification | Benchmark, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="kernelgen")
    except KernelgenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, StaleError) else 2)
