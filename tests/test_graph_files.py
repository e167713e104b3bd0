"""Graphs as users have them all give the same package, or an error that names the place."""

import networkx as nx
import numpy as np
import pytest
import torch

import kernelgen
from kernelgen.pipeline import compile_spec

from .graph_helpers import edge_index, graph_spec

PAW = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4)])
NAMES = ["New York", "b,c", "Å", "source", "7"]


def classes(graphs, **options):
    compilation = compile_spec(graph_spec(graphs, **options))
    return compilation.catalogue.dumps(), [each.count for each in compilation.solved]


def listed(template, edges=PAW.edges, names=range(5)):
    return "".join(template.format(names[a], names[b]) for a, b in edges)


EDGE_LISTS = {
    "spaces": listed("{} {}\n"),
    "ragged blanks": listed("  {}   {} \n\n"),
    "tabs and CRLF": listed("{}\t{}\r\n"),
    "old Mac": listed("{}\t{}\r"),
    "BOM and header": "\ufeffSource,Target\n" + listed("{}, {}\n"),
    "unknown header over numbers": "cited citing\n" + listed("{} {}\n"),
    "semicolons": "from;to;weight\n" + listed("{};{};0,5\n"),
    "other columns first": "id,weight,target,source\n" + listed("9,1.5,{},{}\n"),
    "pandas": ",src,dst\n" + listed("0,{},{}\n"),
    "comments": "# Nodes: 5\n% more\n" + listed("{} {} # why\n"),
    "close comments": listed("{},{} #why\n//\n").replace("#", "%", 1),
    "floats": listed("{},{}.0\n"),
    "a node called source": "source,target\n"
    + listed('"{}","{}"\n', names=["source", "#a", *"xyz"]),
    "networkx with commas": listed("{},{},{{'a': 4, 'b': 1}}\n"),
    "networkx": listed("{} {} {{'weight': 4}}\n"),
    "weights": listed("{} {} 0.25\n"),
    "both directions, twice": listed("{0} {1}\n{1} {0}\n") * 2,
    "self-loops": listed("{0} {1}\n{0} {0}\n"),
    "quoted names": listed('"{}","{}"\n', names=NAMES),
    "names between tabs": listed("{}\t{}\n", names=NAMES),
    "no final newline": listed("{} {}\n", names="uvxyz").strip(),
}


@pytest.mark.parametrize("form", EDGE_LISTS)
def test_edge_lists(tmp_path, form):
    (tmp_path / "edges.txt").write_bytes(EDGE_LISTS[form].encode())
    assert classes(tmp_path / "edges.txt") == classes(PAW)


def labelled(graph):
    graph = graph.copy()
    nx.set_node_attributes(graph, {node: 1 + node % 2 for node in graph}, "label")
    nx.set_edge_attributes(graph, {edge: sum(edge) % 3 for edge in graph.edges}, "label")
    return graph


def write_tu(folder, graphs, line="{}, {}\n", start=""):
    whole = nx.disjoint_union_all(graphs).to_directed()
    files = {
        "A": "".join(line.format(a + 1, b + 1) for a, b in whole.edges),
        "graph_indicator": "".join(f"{i + 1}\n" * len(g) for i, g in enumerate(graphs)),
        "graph_labels": "".join(f"{g.graph.get('y', 0)}\n" for g in graphs),
        "node_labels": "".join(f"{label}\n" for _, label in whole.nodes(data="label")),
        "edge_labels": "".join(f"{label}\n" for *_, label in whole.edges(data="label")),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for part, text in files.items():
        if "None" not in text:
            (folder / f"TOY_{part}.txt").write_bytes((start + text).encode())
    return folder


TWO = [labelled(PAW), labelled(nx.cycle_graph(4))]


@pytest.mark.parametrize(
    ("inner", "line", "start"),
    [("", "{}, {}\n", ""), ("raw", "{}\t{}\r\n\r\n", "\ufeff"), ("TOY", "{} {}\n", "header\n")],
)
def test_tu_folders(tmp_path, inner, line, start):
    write_tu(tmp_path / inner, TWO, line, start)
    assert classes(tmp_path) == classes(TWO)
    found, expected = (classes(graphs, labels=True)[0] for graphs in (tmp_path, TWO))
    assert found.splitlines()[1:] == expected.splitlines()[1:]


def test_a_tu_folder_agrees_with_pygs_reading_of_it(tmp_path):
    from examples.tu_classification import read_graphs

    from .graph_helpers import load_graphs

    write_tu(tmp_path, TWO)
    graphs = read_graphs(tmp_path)
    for source in (tmp_path, graphs, [tmp_path, TWO[0]]):
        package = load_graphs(source, labels=True, unseen="error")
        assert [package.prepare(graph).coverage for graph in graphs] == [1, 1]


def test_graph6_graphml_inline_and_python_objects(tmp_path):
    codes = [nx.to_graph6_bytes(TWO[0]), nx.to_sparse6_bytes(TWO[1], header=False)]
    (tmp_path / "two.G6").write_bytes(b"\xef\xbb\xbf" + b"\n".join(codes).replace(b"\n", b"\r\n"))
    for number, graph in enumerate(TWO):
        nx.write_graphml(graph, tmp_path / f"{number}.graphml")
    files = [tmp_path / "0.graphml", tmp_path / "1.graphml"]
    inline = [[[*edge] for edge in graph.edges] for graph in TWO]
    arrays = [edge_index(TWO[0]), edge_index(TWO[1]).numpy()]
    for graphs in (tmp_path / "two.G6", files, inline, arrays, iter(TWO), [files[0], inline[1]]):
        assert classes(graphs) == classes(TWO)
    with_labels = [
        {
            "edges": edges,
            "node_labels": dict(graph.nodes(data="label")),
            "edge_labels": [label for *_, label in graph.edges(data="label")],
        }
        for graph, edges in zip(TWO, inline, strict=True)
    ]
    assert (
        classes(files, labels=True)
        == classes(with_labels, labels=True)
        == classes(TWO, labels=True)
    )


def test_directed_files_and_paths_relative_to_the_spec(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,label\na,b,x\nb,c,y\nc,b,x\n")
    (tmp_path / "net.yaml").write_text(
        "domain: {type: graph, graphs: edges.csv, directed: True, labels: edges}\n"
        "layers: {Conv: {in: Neighbors, out: trivial}}"
    )
    graph = nx.DiGraph([(0, 1, {"label": "x"}), (1, 2, {"label": "y"}), (2, 1, {"label": "x"})])
    found = compile_spec(tmp_path / "net.yaml").catalogue.dumps()
    assert found == classes(graph, directed=True, labels="edges")[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.txt", b"0 1\n\n2\n", r"e\.txt:3: found '2', expected a source and a target"),
        ("e.txt", b"a b\nb New York\n", r"e\.txt:2: .*Quote a name"),
        ("e.txt", b"left right\na b\nb c\n", r"e\.txt:1: cannot tell whether 'left, right' is a"),
        ("e.csv", b"w,a,b\n1,2,3\n", r"e\.csv:1: cannot tell which of the columns"),
        ("e.csv", b"0,1,0,0,1\n1,0,1,0,0\n", r"e\.csv:1: .*looks like a matrix"),
        ("e.csv", b"0,1,1\n1,0,0\n1,0,0\n", r"e\.csv:1: .*looks like a matrix"),
        ("e.txt", b"# nothing\n", r"e\.txt: the file has no edges"),
        ("e.txt", b"0 1\n\xe9 2\n", r"e\.txt:2: this is no UTF-8"),
        ("e.txt", "0 1".encode("utf-16-le"), r"e\.txt: this is no UTF-8"),
        ("e.g6", b"DqK\nDq\n", r"e\.g6:2: 'Dq' is no graph6"),
        ("e.g6", b":~~~~~~~~\n", r"e\.g6:1: .*too many nodes"),
        ("e.graphml", b"<graphml>\n<graph", r"e\.graphml: cannot read the GraphML.*line 2"),
    ],
)
def test_bad_files_are_refused_by_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(kernelgen.SpecError, match=f"domain.graphs: .*{message}"):
        classes(tmp_path / name)


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("A", "1, 2\n\n0, 1\n", r"TOY_A\.txt:3: nodes are numbered from 1 to 9"),
        ("A", "1, 9\n", r"TOY_A\.txt:1: the edge joins two graphs"),
        ("A", "1, 2\n1, x\n", r"TOY_A\.txt:2: found '1, x', expected two whole numbers"),
        ("graph_indicator", "2\n1\n", r"TOY_graph_indicator\.txt:2: .*must not fall"),
        ("graph_indicator", None, r"cannot read .*TOY_graph_indicator\.txt"),
        ("node_labels", "1\n", r"TOY_node_labels\.txt: found 1 labels, expected 9"),
        ("A", None, "expected a TU data set with one NAME_A.txt, found none"),
    ],
)
def test_bad_tu_folders(tmp_path, part, content, message):
    path = write_tu(tmp_path, TWO) / f"TOY_{part}.txt"
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(kernelgen.SpecError, match=message):
        classes(tmp_path, labels=True)


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ("absent.txt", {}, "cannot read absent.txt"),
        ([[0, 1], [1, 2, 3]], {}, r"found 3 values, expected an edge \[source, target\]"),
        ({"edges": [[0, 1]], "node_labels": ["C"]}, {}, "the node '1' has no label"),
        (PAW, {"hops": 9}, "from 0 to 8, or 'all'"),
        (PAW, {"labels": True}, "the graphs have no node or edge labels"),
        ([TWO[0], PAW], {"labels": True}, "graph 1 has no node labels, though others do"),
        (PAW, {"unseen": "error", "max_weights": 3}, "no class fits in max_weights"),
        (nx.DiGraph([("a", "b")]), {}, "the edge 'a' -> 'b' has no reverse"),
        (nx.Graph(), {}, "found no nodes"),
        (torch.tensor([[0, -1], [1, 0]]), {}, r"edge_index\[0, 1\] is -1"),
        (np.array([[0, 10**5], [10**5, 0]]), {"hops": "all"}, "over the limit of 2\\^31"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_specs(graphs, options, message):
    with pytest.raises(kernelgen.SpecError, match=message):
        classes(graphs, **options)


@pytest.mark.parametrize(
    ("built", "given"),
    [
        (["1.0", "2.5", "true"], [1, 2.5, 1]),
        ([True, False, "x"], torch.tensor([1.0, 0, 1])),
        ([("C", 2), ("N", 2), 3], [("C", 2), ("N", 2), 3]),
    ],
    ids=str,
)
def test_a_label_is_the_same_however_it_is_spelled(built, given):
    from .graph_helpers import load_graphs

    graphs = [nx.path_graph(3), nx.path_graph(3)]
    for graph, labels in zip(graphs, (built, built[:2] + built[:1]), strict=True):
        nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    package = load_graphs(graphs, labels=True)
    assert package.prepare(edge_index(graphs[0]), node_labels=given).coverage == 1
    assert package.prepare(edge_index(graphs[0]), node_labels=[given[1]] * 3).coverage == 0


def test_graphmls_default_label(tmp_path):
    graph = labelled(PAW)
    graph.graph["node_default"] = {"label": graph.nodes[0].pop("label")}
    nx.write_graphml(graph, tmp_path / "paw.graphml")
    assert classes(tmp_path / "paw.graphml", labels=True) == classes(TWO[0], labels=True)


def test_labels_stay_text(tmp_path):
    label = '"""\nraise SystemExit # digest to come [red]\x1b[2J'
    spec = graph_spec({"edges": [[0, 1]], "node_labels": [label, "b"]}, labels=True)
    files = compile_spec(spec).package().files
    assert [name for name, text in files.items() if "SystemExit" in text] == ["_classes.jsonl"]
    assert "digest to come" in files["_classes.jsonl"]
    assert "\x1b" not in str(kernelgen.inspect(spec))


def test_a_layer_cannot_take_a_helpers_name():
    with pytest.raises(kernelgen.SpecError, match="every package has its own prepare"):
        compile_spec(graph_spec(PAW, {"prepare": {"in": "trivial", "out": "trivial"}})).package()


def test_the_example_learns_what_a_gin_cannot(tmp_path, monkeypatch, capsys):
    from examples import tu_classification

    from .helpers import load_sharing_runtime

    rings = nx.cycle_graph(6), nx.disjoint_union(*[nx.cycle_graph(3)] * 2)
    graphs = [nx.Graph(rings[number % 2], y=number % 2) for number in range(24)]
    arguments = [write_tu(tmp_path, graphs), "--folds=2", "--epochs=40", "--device=cpu"]
    monkeypatch.setattr("sys.argv", ["example", *map(str, arguments)])
    monkeypatch.setattr(kernelgen, "load", load_sharing_runtime)
    tu_classification.main()
    natural, gin = capsys.readouterr().out.splitlines()
    assert natural.startswith("Natural: accuracy 100.0%")
    assert gin.startswith("GIN: accuracy 50.0%")
