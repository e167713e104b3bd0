"""The pictures show what the layers compute."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from matplotlib import pyplot

from generated import globe, p4m

from .graph_helpers import molecules


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def cells(figure):
    """Return each cell's centre (right, down) and its value."""
    (drawn,) = figure.axes[0].collections
    centres = np.array([path.vertices[:-1].mean(0) for path in drawn.get_paths()])
    return centres, np.asarray(drawn.get_array())


def test_a_grid_filter_is_upright():
    layer = p4m.Conv(2, 3)
    centres, values = cells(p4m.draw_filters(layer, 2, [1]))
    image = values[np.lexsort(centres.round(6).T)].reshape(8, 3, 8, 3)
    assert np.array_equal(image, layer.dense_weight().detach()[16:, 8:].permute(1, 2, 0, 3))


@pytest.mark.parametrize("stencil", [(5,), (2, 3, 4)])
def test_one_axis_is_a_strip_and_three_are_slices(stencil):
    weight, kind = torch.randn(1, 1, *stencil), p4m.Lift(1, 1).in_type
    layer = SimpleNamespace(dense_weight=lambda: weight, in_type=kind, out_type=kind)
    centres, values = cells(p4m.draw_filters(layer))
    expected = weight[0, 0] if len(stencil) == 1 else torch.cat(list(weight[0, 0]), 1)
    assert np.array_equal(values[np.lexsort(centres.round(6).T)], expected.flatten())


def test_an_icosahedral_filter_lies_as_the_frames_do():
    layer, vertex = globe.Lift(1, 1, backend="torch").double(), 6 * 16 // 2 + 5
    x = torch.zeros(1, 1, 642, dtype=torch.float64, requires_grad=True)
    (response,) = torch.autograd.grad(layer(x)[0, 0, vertex], x)
    offsets = globe.vertices(3)[response.flatten() != 0] @ globe.frames(3)[vertex].T
    centres, values = (part[:7] for part in cells(globe.draw_filters(layer)))
    places = (centres - centres.mean(0)) * [1, -1]
    places *= float(offsets.norm(dim=1).max()) / np.linalg.norm(places, axis=1).max()
    nearest = torch.cdist(offsets, torch.from_numpy(places)).argmin(1)
    assert np.allclose(values[nearest], response[response != 0], rtol=1e-12, atol=0)


def test_graph_kernels_are_what_the_layer_applies():
    layer, graph = molecules().Conv(2, 2, backend="torch").double(), nx.cycle_graph(6)
    prepared = molecules().prepare(graph)
    x = torch.zeros(18, 2, dtype=torch.float64)
    jacobian = torch.autograd.functional.jacobian(lambda x: layer(x, prepared), x)[:, 1, :, 0]
    figure = molecules().draw_filters(layer, 1, 0)
    drawn = [np.sort(axes.images[0].get_array().ravel()) for axes in figure.axes if axes.images]
    for block in jacobian[3:6, 3:6], jacobian[3:6, 6:9]:  # a node's own kernel, and an edge's
        entries = block.flatten().sort().values
        assert any(len(m) == 9 and np.allclose(m, entries, rtol=1e-12, atol=0) for m in drawn)


def test_bad_choices_are_refused():
    with pytest.raises(ValueError, match="out_fields must be a number below 3"):
        p4m.draw_filters(p4m.Lift(1, 3), 3)
    with pytest.raises(TypeError, match="got ReLU"):
        molecules().draw_filters(torch.nn.ReLU())


def test_a_transposed_layer_shows_the_same_filters():
    plain, transposed = p4m.Lift(3, 1), p4m.Lift(3, 1, transposed=True)
    transposed.weight = plain.weight
    drawn = [p4m.draw_filters(layer).axes[0].collections[0] for layer in (plain, transposed)]
    assert drawn[0].get_array().tolist() == drawn[1].get_array().tolist()
