"""Set up .venv if need be, then run one of the project's jobs: python run.py JOB [ARGUMENTS]."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

BUILD = ["kernelgen", "build", "examples/p4m.yaml"]
PYTEST = ["python", "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
JOBS = {  # the extra to install, and the commands. Further arguments go to the last one.
    "digits": ("examples", [BUILD, ["python", "-m", "examples.rotated_digits"]]),
    "graphs": ("examples", [["python", "-m", "examples.tu_classification"]]),
    "sphere": ("examples", [["python", "-m", "examples.spherical_digits"]]),
    **{
        name: ("examples", [["python", "-m", f"examples.{name}"]])
        for name in ("resnet", "unet", "polycubes", "motifs", "textures", "force_field")
    },
    "test": ("dev", [PYTEST]),
    "lint": (
        "dev",
        [["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports", "--no-logo"], ["mypy"]],
    ),
    "bench": ("examples", [BUILD, ["python", "-m", "benchmarks.cpu"]]),
}


# The tests import layers from escnn. Its dependency lie_learn asks for numpy 1 and has no wheel for
# later Pythons, but only for compiled code that escnn never calls. So they stay in a folder apart.
PEERS = [
    *("--no-deps", "--only-binary=:all:", "--python-version=3.11"),
    *("--upgrade", f"--target={VENV / 'peers'}", "escnn", "lie-learn", "pymanopt", "autograd"),
]


def run(program: str, *arguments: str) -> None:
    """Run a program from the environment, and stop if it fails."""
    if code := subprocess.call([str(PROGRAMS / program), *arguments], cwd=ROOT):
        sys.exit(code)


def set_up(extra: str) -> None:
    """Install the project, unless these requirements are already installed."""
    requirements = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    stamp = VENV / f"installed-{extra}"
    if not stamp.exists() or stamp.read_bytes() != requirements:
        print(f"Installing kernelgen[{extra}] into {VENV}. This takes a few minutes.", flush=True)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        install = "python", "-m", "pip", "install", "--quiet", "-c", "constraints.txt"
        run(*install, "-e", f".[{extra}]")
        if extra == "dev":
            run(*install, *PEERS)
        stamp.write_bytes(requirements)


def main() -> None:
    """Read the job's name, and pass on the rest."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    extra, (*first, last) = JOBS[options.job]
    set_up(extra)
    for command in (*first, last + options.arguments):
        run(*command)


if __name__ == "__main__":
    main()
