"""The examples in the README and the docs run as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import kernelgen

from .helpers import ROOT, python
from .peers import real_escnn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name
    )


@pages_with("yaml")
def test_specs_solve(page):
    for block in blocks(page, "yaml"):
        spec = yaml.safe_load(block)
        assert list(kernelgen.inspect(spec)["layers"]) == list(spec["layers"])


@pages_with("python")
def test_python_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    if "from escnn " in code:
        real_escnn()
    exec(compile(code, page.name, "exec"), {})


def test_commands_run(tmp_path):
    (script,) = blocks(ROOT / "docs" / "commands.md", "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"} | {"PATH": path}
    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, text=True
    )
    assert all(text in output for text in ("up to date", "w8", "checks passed", "vs conv2d"))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_digits_example_learns_and_is_invariant():
    output = python(
        "-m", "examples.rotated_digits", "--digits=1250", "--epochs=6", "--device=cpu"
    ).stdout
    pattern = r"([\d,]+) weights.* accuracy ([\d.]+)%, ([\d,]+) of"
    p4m, plain = ([float(x.replace(",", "")) for x in row] for row in re.findall(pattern, output))
    assert output.count(": numba") == 5
    assert p4m[0] <= plain[0] < 1.05 * p4m[0]
    assert p4m[1] > 30
    assert p4m[2] == 0 < plain[2]
