"""The short examples learn from few samples. Each stops by itself if its symmetry is broken."""

import importlib
import re

import pytest
import torch
from torch import nn


@pytest.mark.parametrize(
    ("name", "samples", "epochs", "least"),
    [
        ("resnet", 200, 5, 15),
        ("unet", 50, 25, 20),
        ("polycubes", 200, 8, 25),
        ("motifs", 2000, 8, 90),
    ],
)
def test_an_example_learns(name, samples, epochs, least, monkeypatch, capsys):
    options = f"--samples={samples}", f"--epochs={epochs}", "--backend=torch", "--device=cpu"
    monkeypatch.setattr("sys.argv", [name, *options])
    importlib.import_module(f"examples.{name}").main()
    output = capsys.readouterr().out
    assert min(map(float, re.findall(r"(\d+\.\d)%", output))) > least
    assert float(re.search(r"relative error (\S+)", output)[1]) < 1e-12


def test_the_resnets_twin_has_its_shapes_and_not_its_symmetry():
    from examples.resnet import resnet

    ours, twin = resnet((1, 2), blocks=2), resnet((1, 2), blocks=2, dense=True).eval()
    shapes = [m.dense_weight().shape for m in ours.modules() if hasattr(m, "plan")]
    assert shapes == [m.weight.shape for m in twin.modules() if isinstance(m, nn.Conv2d)]
    x = torch.randn(2, 1, 8, 8)
    assert not torch.allclose(twin(x), twin(x.rot90(1, (2, 3))), atol=1e-5)
