"""What `inspect` shows is what the layers apply, and it shows it safely."""

import json
import re
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
import sympy
import torch
from rich.console import Console

import kernelgen
from kernelgen.naming import group_name, permutation_group_name, products
from kernelgen.report import page

from . import sphere_oracle
from .graph_helpers import MOLECULES, call, graph_spec, load_sharing_runtime, prepared
from .helpers import P4M, error, grid_spec
from .lattices import SYMMETRIES, spec_of
from .sphere_helpers import GLOBE, sphere_spec

LABELS = ["</script><script>alert(1)</script>", "[red]\"'&amp;", "$\\oops$\x1b[2J"]
HOSTILE = graph_spec({"edges": [[0, 1], [1, 2]], "node_labels": LABELS}, labels=True)


def random_layer(spec):
    package = load_sharing_runtime(spec)
    layer = package.L(1, 1, bias=False, backend="torch").double()
    torch.nn.init.normal_(layer.weight)
    return package, layer.requires_grad_(False), layer.weight.flatten().tolist()


def shown(report, number, weights):
    """Evaluate a class's kernel, and check that its basis and the page say the same."""
    kernel = report.kernel("L", number)
    matrix = kernel.matrix()
    values = matrix.xreplace({w: weights[int(w.name[1:])] for w in matrix.free_symbols})
    found = torch.tensor(np.array(values, float).reshape(matrix.shape))
    from_basis = np.tensordot([weights[w] for w in kernel.weights()], kernel.basis(), 1)
    assert error(torch.tensor(from_basis), found) < 1e-12
    data = page_data(report)["layers"][0]
    parts = filter(None, (data["classes"][str(number)][key] for key in ("kernel", "shared")))
    assert error(sum(on_page(part, data, weights) for part in parts), found) < 1e-12
    return kernel, found


def page_data(report):
    return json.loads(re.search(r'id="data">(.*?)</script>', report.html())[1])


def on_page(kernel, layer, weights):
    names = {k: float(sympy.S(v)) for k, v in (line.split(" = ") for line in layer["constants"])}
    sums = [
        sum(
            eval(f"{term[1]}1", names) * weights[term[0]]
            if isinstance(term, list)
            else weights[term]
            for term in terms
        )
        for terms in kernel["sums"]
    ]
    shape = len(kernel["rows"][0]), len(kernel["columns"][0])
    return torch.tensor(sums, dtype=torch.float64)[kernel["cells"]].view(shape)


@pytest.mark.parametrize(
    ("group", "kind"),
    [
        ("D4", ("regular + vector", "pseudoscalar + E", 3)),
        ("C4", ("vector", "regular", 4)),
        ("D1", ("vector", "trivial + vector", [2, 3])),
    ],
)
def test_a_grid_layer_applies_the_kernels_shown(group, kind):
    spec = grid_spec(group, L=kind)
    layer = load_sharing_runtime(spec).L(1, 1, padding=0, bias=False, backend="torch").double()
    report, weights = kernelgen.inspect(spec), layer.weight.flatten().tolist()
    x = torch.zeros(1, layer.in_type.size, *layer.plan.stencil, dtype=torch.float64)
    operator = torch.autograd.functional.jacobian(layer, x).view(-1, *x.shape[1:])
    (view,), middle = report.view.layers, (np.array(x.shape[2:]) - 1) / 2
    for number, each in enumerate(view.classes):
        row, column = (each.drawing.points[each.drawing.source].position[::-1] + middle).astype(int)
        assert error(shown(report, number, weights)[1], operator[..., row, column]) < 1e-12
    data = page_data(report)["layers"][0]
    assert len(data["stencil"]) == x[0, 0].numel()
    for tap in data["stencil"]:
        applied = operator[..., int(tap["y"]), int(tap["x"])]
        assert error(on_page(tap["kernel"], data, weights), applied) < 1e-12


@pytest.mark.parametrize(
    ("group", "ins", "outs"),
    [("C6", ["B", "regular"], ["vector", "trivial"]), ("D6", ["E2", "quotient(D1)"], ["B1", "E1"])],
)
def test_an_icosahedral_layer_applies_the_kernels_shown(group, ins, outs):
    spec = sphere_spec(group, L=(ins, outs))
    (package, layer, weights), report = random_layer(spec), kernelgen.inspect(spec)
    rings, size = sphere_oracle.rings(package, 2), layer.in_type.size
    corner = next(v for v, ring in enumerate(rings) if len(ring) == 5)
    flat = next(
        v for v, ring in enumerate(rings) if len(ring) == 6 == min(len(rings[n]) for n in ring)
    )
    spoke = rings[corner][0]

    def applied(source, target):
        """Return the kernel in the frames that docs/icosahedral.md gives its class."""
        x = torch.zeros(size, size, len(rings), dtype=torch.float64)
        x[..., source] = torch.eye(size)
        kernel, sides = layer(x)[..., target].T, [len(rings[source]), len(rings[target])]
        if source == target:
            return kernel
        turns = rings[source].index(target) - 3 * (sides == [6, 6]), rings[target].index(source)
        before, after = (
            sphere_oracle.action(names, group == "D6", n, k % n)
            for names, n, k in zip((ins, outs), sides, turns, strict=True)
        )
        return after.T @ kernel @ before

    edges = (flat, flat), (rings[flat][0], flat), (corner, corner), (spoke, corner), (corner, spoke)
    for number, edge in enumerate(edges):
        kernel, values = shown(report, number, weights)
        operator = applied(*edge)
        whole = torch.zeros_like(operator)
        whole[np.ix_([*map(int, kernel.rows)], [*map(int, kernel.columns)])] = values
        assert error(whole, operator) < 1e-12
    data = page_data(report)["layers"][0]
    assert data["constants"]
    for tap in data["stencil"]:
        if tap["number"]:
            k = round(np.arctan2(1 - tap["y"], tap["x"] - 1) / (np.pi / 3)) % 6
            before, after = (sphere_oracle.action(n, group == "D6", 6, k) for n in (ins, outs))
            operator = after @ applied(rings[flat][k], flat) @ before.T
            assert error(on_page(tap["kernel"], data, weights), operator) < 1e-12


@pytest.mark.parametrize(
    "options", [{}, {"labels": True, "directed": True}, {"hops": "all", "unseen": "error"}], ids=str
)
def test_a_graph_layer_applies_the_kernels_shown(options):
    graph = nx.Graph([(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6)])
    if options.get("directed"):
        graph = nx.DiGraph([*graph.edges, (1, 0)])
        nx.set_edge_attributes(graph, {edge: sum(edge) % 2 for edge in graph.edges}, "label")
    layers = {"L": {"in": "trivial + neighbours", "out": "neighbours + trivial"}}
    spec = graph_spec(graph, layers, **options)
    (package, layer, weights), report = random_layer(spec), kernelgen.inspect(spec)
    (view,) = report.view.layers
    for number, each in enumerate(view.classes):
        assert (each.shared is None) == ("unseen" in options)
        # The drawing is itself a graph in which the marked edge has this class.
        points, links, source, target, *_ = each.drawing
        drawn = nx.empty_graph(len(points), nx.DiGraph)
        for start, end, directed, label in links:
            edges = [(start, end), (end, start)][: 2 - directed]
            drawn.add_edges_from(edges, label=label or None)
        ready = prepared(package, drawn)
        rows = [*zip(ready.centre.tolist(), ready.member.tolist(), strict=True)]
        kernel, values = shown(report, number, weights)
        ins = [source, *(len(points) + rows.index((source, int(m))) for m in kernel.columns[1:])]
        outs = [*(rows.index((target, int(m))) for m in kernel.rows[:-1]), len(rows) + target]
        impulses = torch.eye(len(points) + len(rows), dtype=torch.float64)[ins, :, None]
        responses = [call(layer, x.split([len(points), len(rows)]), ready) for x in impulses]
        assert error(values, torch.cat([torch.cat(y)[outs] for y in responses], 1)) < 1e-12
    own = [w for n in range(len(view.classes)) for w in report.kernel("L", n).weights(shared=False)]
    listed = [w for table in view.tables for w in table.weights]
    assert sorted(own + listed) == list(range(len(weights)))


@pytest.mark.parametrize("spec", [P4M, sphere_spec("D6", Conv=("regular", "regular")), MOLECULES])
def test_generators_keep_the_drawing_and_the_kernel(spec):
    classes = kernelgen.inspect(spec, "Conv").view.layers[0].classes
    checked = [(view, g) for view in classes for g in view.group.generators]
    assert len(checked) > 3
    for view, generator in checked:
        drawing, kernel, moves = view.drawing, view.kernel, generator.points
        links = {frozenset(link[:2]) for link in drawing.links}
        assert {frozenset(moves.get(p, p) for p in link) for link in links} == links
        assert moves
        assert not {drawing.source, drawing.target} & set(moves)
        rows, columns = (
            [axis.labels.index(moved.get(n, label)) for n, label in enumerate(axis.labels)]
            for axis, moved in ((kernel.rows, generator.rows), (kernel.columns, generator.columns))
        )
        assert generator.rows or generator.columns
        assert (kernel.cells[np.ix_(rows, columns)] == kernel.cells).all()


@pytest.mark.parametrize(
    ("name", "kind", "groups"),
    [
        ("reversal", ("dna", "regular", 3), ["D1", "C1"]),
        ("D6", ("vector", "regular + vector", 5), ["D6", "D1", "D1", "D1"]),
        ("T", ("vector", "vector", 3), ["T", "C2", "C1", "C3", "C3"]),
        ("I", ("vector * vector", "H + T1", None), ["I"]),
    ],
)
def test_other_lattices_apply_the_kernels_shown(name, kind, groups):
    spec = spec_of(SYMMETRIES[name][0], [kind])
    spec["layers"] = {"L": spec["layers"]["L0"]}
    _, layer, weights = random_layer(spec)
    report, stencil = kernelgen.inspect(spec), layer.plan.stencil
    x = torch.zeros(1, layer.in_type.size, *stencil, dtype=torch.float64)
    middle = [size // 2 for size in stencil]
    operator = torch.autograd.functional.jacobian(lambda x: layer(x)[0, :, *middle], x)[:, 0]
    (view,) = report.view.layers
    assert [each.group.name for each in view.classes] == groups
    for number, each in enumerate(view.classes):
        offset = re.findall(r"-?\d+", each.name)
        tap = [int(step) + half for step, half in zip(offset, middle, strict=True)]
        assert error(shown(report, number, weights)[1], operator[:, :, *tap]) < 1e-12
    assert str(report).count("L: ") == 1


def test_corners_are_counted_against_their_own_dense_kernels():
    report = kernelgen.inspect(GLOBE, "Conv")
    layer, text = report["layers"]["Conv"], str(report)
    assert (layer["dimension"], layer["dense_dimension"]) == (122, (7 + 11) * 36)
    assert layer["classes"][2]["generators"] == ["(0 1 2 3 4)"]
    assert "flat vertices: 42, against 252" in text
    assert "corners: 80, against 396" in text
    assert re.search(r"corner +\| node \| C5 +\| rotation by 72 degrees \|", text)


def test_an_empty_block_names_the_symmetry_that_forbids_it():
    report = kernelgen.inspect(grid_spec("D4", L=("trivial", "pseudoscalar + vector", 3)))
    assert len(report.kernel("L", "(0, 0)").notes) == 2
    reason = "the mirror [0 1; 1 0] leaves trivial unchanged but changes the sign of pseudoscalar"
    assert report.kernel("L", "(1, 1)").notes == [f"trivial to pseudoscalar is zero: {reason}."]
    assert reason in " ".join(str(report).split())
    with pytest.raises(kernelgen.SpecError, match=re.escape(reason)):
        kernelgen.inspect(grid_spec("D4", L=("trivial", "pseudoscalar", 3)))
    nothing = kernelgen.inspect(sphere_spec(L=("trivial", "B"))).kernel("L", "corner")
    assert (nothing.basis().shape, nothing.matrix().shape) == ((0, 0, 1), (0, 1))
    assert "B is zero at a corner" in nothing.notes[0]


def test_a_volume_and_a_block_that_no_single_symmetry_forbids():
    (drawn,) = kernelgen.inspect(
        spec_of(SYMMETRIES["O"][0], [("trivial", "vector", 3)])
    ).view.layers
    assert [view.group.name for view in drawn.classes] == ["O", "C4", "C2", "C3"]
    assert "trivial and vector share no irrep of the group that" in drawn.classes[0].notes[0]
    assert len({(tap.x, tap.y) for tap in drawn.stencil}) == 27
    assert len(np.unique(drawn.classes[0].drawing.layout()[0], axis=0)) == 27


def test_groups_are_named_from_their_generators():
    turn = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    cycle, flip, half = np.eye(3)[[1, 2, 0]], np.diag([1.0, -1, -1]), turn @ turn
    phi, minus = (1 + 5**0.5) / 2, -np.eye(3)
    fifth = np.array([[1, -phi, phi - 1], [phi, phi - 1, -1], [phi - 1, 1, phi]]) / 2
    groups = {
        ("C4", "C4"): [turn],
        ("S4", "C4"): [-turn],
        ("Ci", "C2"): [minus],
        ("C2h", "C2 x C2"): [half, minus],
        ("C4v", "D4"): [turn, -flip],
        ("D2d", "D4"): [-turn, flip],
        ("D4h", "D4 x C2"): [turn, flip, minus],
        ("T", "A4"): [cycle, flip],
        ("Td", "S4"): [cycle, -turn],
        ("O", "S4"): [cycle, turn],
        ("Oh", "S4 x C2"): [cycle, turn, minus],
        ("I", "A5"): [cycle, fifth],
    }
    for (names, generators), spatial in product(groups.items(), (True, False)):
        order = len(list(products(generators)))
        assert group_name(generators, order, spatial=spatial) == names[not spatial]
    swap, ring = ((0, 1), (1, 0)), tuple((i, (i + 1) % 9) for i in range(9))
    assert permutation_group_name([((9, 10), (10, 9)), swap, ring], 2 * 362880) == "S9 x C2"
    assert permutation_group_name([((0, 2), (2, 0)), ((0, 1), (1, 2), (2, 3), (3, 0))], 8) == "D4"
    forks = graph_spec(nx.balanced_tree(3, 2).subgraph([0, 1, 2, *range(4, 10)]), hops=2)
    assert "(S3 x S3) : C2" in str(kernelgen.inspect(forks, "Head"))


def test_a_kernel_in_a_notebook():
    report = kernelgen.inspect(grid_spec("C4", L=("vector", "vector", 1)))
    kernel, (w0, w1) = report.kernel("L"), sympy.symbols("w0 w1")
    assert kernel.matrix() == sympy.Matrix([[w0, w1], [-w1, w0]])
    assert "- w_{1} & w_{0}" in kernel._repr_latex_()
    assert "-w1" in repr(kernel)
    for arguments, message in ((("l",), "Did you mean 'L'"), (("L", 1), "a number below 1")):
        with pytest.raises(kernelgen.KernelgenError, match=message):
            report.kernel(*arguments)


@pytest.mark.parametrize(("width", "colours"), [(36, "standard"), (80, "truecolor")])
def test_the_terminal_view_is_coloured_and_fits(width, colours):
    for report in map(kernelgen.inspect, (P4M, HOSTILE)):
        console = Console(width=width, force_terminal=True, color_system=colours)
        with console.capture() as capture:
            console.print(report)
        plain = re.sub(r"\x1b\[[\d;]*m", "", capture.get())
        assert len(set(re.findall(r"\[([\d;]+)mw\d", capture.get()))) >= 7
        assert max(map(len, plain.splitlines())) <= width
        assert set(re.findall(r"w\d+", plain)) == set(re.findall(r"w\d+", str(report)))
        assert "\x1b" not in plain + str(report)


def test_labels_stay_text_in_the_terminal_and_in_figures():
    report = kernelgen.inspect(HOSTILE, "Lift")
    assert all(label.replace("\x1b", "\\x1b") in str(report) for label in LABELS)
    texts = set(ElementTree.fromstring(report.image("svg")).itertext())
    assert {"</script>...", LABELS[1], "$\\oops$\\x1b[2J"} <= texts


def test_files_are_written(run, tmp_path):
    for name, start in (("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")):
        assert run("inspect", P4M, "--layer", "Head", "--image", name) == (
            0,
            f"Wrote {name}.\n",
            "",
        )
        assert (tmp_path / name).read_bytes().startswith(start)
    assert json.loads(run("inspect", P4M, "--html", "a.html", "--json")[1])["name"] == "p4m"
    assert len(list(tmp_path.iterdir())) == 4
    output = run("inspect", P4M, "--class", "(1, 1)")[1]
    assert re.findall("of class (.*):", output) == ["(1, 1)"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--html", "spec.html"], "the spec itself"),
        (["--image", "link.svg"], "the spec itself"),
        (["--html", "new.html", "--image", "a.jpg"], ".svg or .png or .pdf"),
        (["--html", "page"], ".html"),
        (["--html", "missing/a.html"], "no folder"),
        (["--image", "folder.png"], "not a file"),
        (["--html", "a" * 300 + ".html"], "cannot write"),
        (["--html", "new.html", "--class", "7"], "no class '7'"),
    ],
)
def test_bad_destinations_exit_2_and_change_nothing(run, tmp_path, arguments, message):
    (tmp_path / "spec.html").write_text(P4M.read_text())
    (tmp_path / "link.svg").symlink_to("spec.html")
    (tmp_path / "folder.png").mkdir()
    code, _, errors = run("inspect", "spec.html", *arguments)
    assert (code, message in errors) == (2, True)
    assert len(list(tmp_path.iterdir())) == 3
    assert (tmp_path / "spec.html").read_text() == P4M.read_text()


def test_a_full_disk_leaves_the_earlier_file(run, tmp_path, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert run("inspect", P4M, "--html", "a.html")[0] == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_large_reports_say_what_they_leave_out(monkeypatch):
    report = kernelgen.inspect(graph_spec(nx.star_graph(200)), "Conv", classes=[3])
    assert "The first 48 x 48 of 201 x 201 entries" in str(report)
    monkeypatch.setattr(page, "MOST_CLASSES", 1)
    (layer,) = page_data(report)["layers"]
    assert (list(layer["classes"]), len(layer["index"]["rows"])) == (["3", "0"], 4)
    assert layer["classes"]["3"]["kernel"]["cut"] == "The first 128 x 128 of 201 x 201 entries"
    assert report.kernel("Conv", 3).basis(shared=False).shape == (5, 201, 201)
