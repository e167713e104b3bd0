import json
import re

import pytest
import torch

import kernelgen

from .helpers import P4M, grid_spec, kinds, make_layer, python, runtime_of
from .test_output import contents


def test_init_build_check_and_force(run, tmp_path):
    (tmp_path / "spec.yaml").write_text(run("init", "grid")[1])
    assert run("build", "spec.yaml", "--check")[0] == 1
    assert run("build", "spec.yaml") == (0, "Built generated/p4m.\n", "")
    assert run("build", P4M, "--check")[0] == 0
    (tmp_path / "generated" / "p4m" / "_plans.py").write_text("mine")
    assert run("build", "spec.yaml")[0] == 2
    code, output, _ = run("build", "spec.yaml", "--force")
    assert code == 0
    assert "_plans.py.bak" in output


def test_bad_input_exits_2_and_leaves_the_earlier_output(tmp_path):
    before = contents(kernelgen.build(P4M, tmp_path / "generated"))
    (tmp_path / "spec.yaml").write_text(P4M.read_text().replace("D4", "DD4"))
    result = python("-m", "kernelgen", "build", "spec.yaml", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"error: spec\.yaml:5:10: .*'DD4'.*Did you mean 'D4'.*\n", result.stderr)
    assert contents(tmp_path / "generated" / "p4m") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "missing.yaml"], "missing.yaml: cannot read"),
        (["verify", "."], "cannot read"),
        (["inspect", P4M, "--layer", "conv"], "Did you mean 'Conv'?"),
        (["init", "moon"], "Expected one of: graph, grid, group"),
        (["bench", P4M, "--dtype", "int8"], "float32"),
        (["bench", P4M, "--device", "tpu"], "cpu"),
        (["bench", P4M, "--fields", "0"], "positive"),
        (["bench", P4M, "--size", "100000"], "limit"),
    ],
)
def test_bad_arguments_exit_2(run, arguments, message):
    code, _, errors = run(*arguments)
    assert code == 2
    assert message in errors


def test_build_and_inspect_do_not_import_torch(tmp_path):
    script = f"""
import sys, kernelgen, kernelgen.cli
kernelgen.build({str(P4M)!r}), str(kernelgen.inspect({str(P4M)!r}))
print(sorted({{"torch", "numba", "triton"}} & set(sys.modules)))
"""
    assert python("-c", script, cwd=tmp_path).stdout == "[]\n"


def test_inspect_as_json(run):
    report = json.loads(run("inspect", P4M, "--json", "--layer", "Conv")[1])
    assert (report["name"], list(report["layers"])) == ("p4m", ["Conv"])
    layer = report["layers"]["Conv"]
    classes = [(c["kind"], c["automorphisms"], c["dimension"]) for c in layer["classes"]]
    assert (layer["dimension"], classes) == (72, [("node", 8, 8), ("edge", 2, 32), ("edge", 2, 32)])


def named_weights(text):
    """Read cells such as `-w3` and `.` as -4 and 0."""
    cells = re.findall(r"(-?)w(\d+)|\.", text)
    return [int(f"{sign}{int(number) + 1}") if number else 0 for sign, number in cells]


def numbered_filter(kind):
    layer = make_layer(kind, 1, 1)
    layer.weight.data = torch.arange(1.0, layer.plan.dimension + 1).view(1, 1, -1)
    return layer.dense_weight().int()


@pytest.mark.parametrize("kind", [kinds("D4")[0], kinds("D4")[4], kinds("C4")[3]], ids=str)
def test_the_pattern_shown_is_the_filter_applied(kind):
    text = str(kernelgen.inspect(grid_spec(kind[0], L=kind[1:]))).split("as the stencil:")[1]
    assert named_weights(text) == numbered_filter(kind).permute(2, 0, 3, 1).flatten().tolist()


def test_a_wide_pattern_is_shown_class_by_class():
    kind = kinds("D4")[5]
    _, *kernels = str(kernelgen.inspect(grid_spec("D4", L=kind[1:]))).split("K[out, in] of class ")
    assert [text.split(":")[0] for text in kernels] == ["(1/2, 1/2)", "(3/2, 1/2)", "(3/2, 3/2)"]
    assert named_weights(kernels[1]) == numbered_filter(kind)[:, :, 3, 2].flatten().tolist()


def test_verify_passes(run):
    code, output, _ = run("verify", P4M, "--json")
    checks = json.loads(output)["checks"]
    assert code == 0
    assert {(c["layer"], c["backend"]) for c in checks} >= {
        (layer, backend) for layer in ("Lift", "Conv", "Head") for backend in ("torch", "numba")
    }


@pytest.mark.parametrize("fault", [1e-3, float("nan")])
def test_verify_fails_on_a_broken_kernel(run, monkeypatch, tmp_path, fault):
    spec = tmp_path / "broken.yaml"
    spec.write_text(json.dumps(grid_spec("C2", Head=("regular", "trivial", 1))))
    backend = runtime_of(kernelgen.load(spec).Head(1, 1))("contraction").IrrepBackend
    forward = backend.forward

    def broken(*arguments):
        y = forward(*arguments)
        y[:, 0, 0, 0] += fault
        return y

    monkeypatch.setattr(backend, "forward", broken)
    code, output, _ = run("verify", spec)
    assert code == 1
    assert {line.split("|")[2].strip() for line in output.splitlines() if "FAILED" in line} == {
        "numba"
    }


def test_bench_reports_times_and_errors():
    result = kernelgen.bench(P4M, "Conv", fields=[2], batch=1, size=6, device="cpu")
    (timing,) = result.timings
    assert (timing.layer, timing.in_channels) == ("Conv", 16)
    assert min(timing.training, timing.dense_training, timing.inference) > 0
    assert 0 < timing.error < 1e-5
    assert f"{timing.dense_training / timing.training:.2f}x" in str(result)
