"""The report as a figure: each class's neighbourhood above its kernel. Lengths are in points."""

import io
import re
from collections.abc import Sequence
from itertools import accumulate
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle

from ..errors import KernelgenError
from .notation import INK, Notation, colour, counted, share, shortened, visible
from .view import ClassView, Drawing, Kernel, LayerView, View

MOST_LAYERS = 12

_LARGEST_KERNEL = 48
_PAGE_WIDTH, _MARGIN, _GAP = 640, 12, 18
_FONT, _LINE, _ROW = 7.5, 11, 17
_CHARACTER = 0.64 * _FONT
_DRAWING, _NARROWEST = 104, 150
_MOST_PIXELS = 5e7
_FAINT, _SOURCE, _TARGET = "#5b6472", "#1d5fc2", "#b84a00"


def figure(view: View) -> Figure:
    """Draw each layer's featured classes, on white."""
    if len(view.layers) > MOST_LAYERS:
        raise KernelgenError(
            f"a figure holds at most {MOST_LAYERS} layers, and the spec has {len(view.layers)}. "
            "Choose one with --layer."
        )
    drawn = Figure(facecolor="white", dpi=72)
    sheet = _Sheet(drawn.add_axes((0, 0, 1, 1)))
    bottom = 0.0
    for layer in view.layers:
        bottom = sheet.layer(layer, bottom)
    bottom = sheet.lines(["  ".join(sheet.key)], 0, bottom - _GAP, _PAGE_WIDTH)
    sheet.axes.set(xlim=(-_MARGIN, sheet.right + _MARGIN), ylim=(bottom + _MARGIN / 2, -_MARGIN))
    sheet.axes.set_axis_off()
    drawn.set_size_inches((sheet.right + 2 * _MARGIN) / 72, (bottom + 1.5 * _MARGIN) / 72)
    return drawn


def encoded(drawn: Figure, file_format: str) -> bytes:
    """Return a file in which text stays text, and which is the same each time."""
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    resolution = min(300, (_MOST_PIXELS / np.prod(drawn.get_size_inches())) ** 0.5)
    file = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kernelgen", "pdf.fonttype": 42}):
        drawn.savefig(file, format=file_format, dpi=resolution, metadata=undated.get(file_format))
    return file.getvalue()


class _Sheet:
    """Each method draws from a top edge down, and returns where it ended."""

    def __init__(self, axes: Axes) -> None:
        self.axes, self.right = axes, 0.0
        self.key: dict[str, None] = {}

    def text(self, text: str, x: float, y: float, **style: Any) -> None:
        options: dict[str, Any] = {"size": _FONT, "color": INK, "va": "center", "ha": "left"}
        options |= style
        drawn = self.axes.text(x, y, visible(text), parse_math=False, usetex=False, **options)
        if options["ha"] == "left":
            self.right = max(self.right, x + drawn.get_window_extent().width)

    def lines(self, texts: Sequence[str], x: float, y: float, width: float) -> float:
        for text in filter(None, texts):
            for line in _wrapped(visible(text), int(width / (0.56 * _FONT))):
                self.text(line, x, y + _LINE / 2, color=_FAINT)
                y += _LINE
        return y

    def layer(self, layer: LayerView, top: float) -> float:
        title = f"{layer.name}: {layer.summary}".replace("->", "\N{RIGHTWARDS ARROW}")
        self.text(shortened(title, 90), 0, top + 5, size=10.5, weight="bold")
        savings = [f"{saving.what}: {share(saving)}" for saving in layer.savings]
        if len(layer.featured) < len(layer.classes):
            savings.append(f"{len(layer.featured)} of {len(layer.classes):,} classes are drawn")
        top = bottom = self.lines(savings, 0, top + 14, _PAGE_WIDTH) + 10
        notation, left = Notation(), 0.0
        for view in (layer.classes[number] for number in layer.featured):
            width = max(_NARROWEST, *(_column_edges(k, notation)[-1] for k, _ in _kernels(view)))
            if left and left + width > _PAGE_WIDTH:
                left, top = 0, bottom + _GAP
            bottom = max(bottom, self.panel(view, notation, left, top, width))
            self.right = max(self.right, left + width)
            left += width + _GAP
        return self.lines(notation.legend(), 0, bottom + 4, _PAGE_WIDTH) + _GAP

    def panel(self, view: ClassView, notation: Notation, x: float, y: float, width: float) -> float:
        group = view.group
        self.text(shortened(f"Class {view.name}", 26), x, y + 4, size=8.5, weight="bold")
        weights = counted(len(view.kernel.weights), "weight")
        y = self.lines([f"{group.name}, order {visible(group.order)}, {weights}"], x, y + 10, width)
        if view.drawing:
            y = self.drawing(view.drawing, x + 6 + min(width, 200) / 2, y + 4)
        for number, (kernel, cut) in enumerate(_kernels(view)):
            y = self.lines(["+ the shared kernel" * number], x, y, width)
            left = x + (width - _column_edges(kernel, notation)[-1]) / 2
            y = self.lines([cut], x, self.kernel(kernel, notation, left, y) + 4, width)
        generators = [shortened(generator.name, 80) for generator in group.generators[:4]]
        rest = len(group.generators) - len(generators)
        lines = [f"g{number}: {name}" for number, name in enumerate(generators, 1)] + [
            f"and {rest} more" * bool(rest)
        ]
        if generators:
            self.key["g: the group's generators."] = None
        return self.lines([*lines, *view.notes], x, y, width)

    def kernel(self, kernel: Kernel, notation: Notation, left: float, top: float) -> float:
        xs = [left + edge for edge in _column_edges(kernel, notation)]
        ys = [top + _LINE + _ROW * row for row in range(len(kernel.cells) + 1)]
        small = {"color": _FAINT, "size": _FONT - 1}
        for label, start, end in zip(kernel.columns.labels, xs, xs[1:], strict=False):
            self.text(label, (start + end) / 2, top + _LINE / 2, ha="center", **small)
        for label, y in zip(kernel.rows.labels, ys, strict=False):
            self.text(label, xs[0] - 3, y + _ROW / 2, ha="right", **small)
        boxes, colours = [], []
        for (row, column), number in np.ndenumerate(kernel.cells):
            terms = notation.terms(kernel.combinations[int(number)])
            parts = [(_typeset(str(t)), colour(t.weight)) for t in terms] or [("0", "#f1f2f5")]
            x, y = xs[column], ys[row]
            letter = (xs[column + 1] - x) / sum(len(text) + 1 for text, _ in parts)
            for text, fill in parts:
                width = letter * (len(text) + 1)
                boxes.append(Rectangle((x, y), width, _ROW))
                colours.append(fill)
                self.text(text, x + width / 2, y + _ROW / 2, ha="center")
                x += width
        self.axes.add_collection(PatchCollection(boxes, facecolor=colours, edgecolor="none"))
        self.axes.vlines(xs, ys[0], ys[-1], color="white", linewidth=1.4)
        self.axes.hlines(ys, xs[0], xs[-1], color="white", linewidth=1.4)
        columns, rows = (
            [edges[n] for n in accumulate(size for _, size in axis.parts) if n < len(edges) - 1]
            for axis, edges in ((kernel.columns, xs), (kernel.rows, ys))
        )
        self.axes.vlines(columns, ys[0], ys[-1], color=_FAINT, linewidth=0.8)
        self.axes.hlines(rows, xs[0], xs[-1], color=_FAINT, linewidth=0.8)
        return ys[-1]

    def drawing(self, drawing: Drawing, x: float, top: float) -> float:
        self.key["Filled disc: source.  Square: target."] = None
        if drawing.peers:
            self.key["Dashed: the class's other sources."] = None
        places, radius = drawing.layout()
        scale = _DRAWING / 2.6
        places, radius = places * scale + (x, top + _DRAWING / 2), radius * scale
        lines = [places[list(link[:2])] for link in drawing.links if not link.directed]
        self.axes.add_collection(LineCollection(lines, color="#9aa2ae", linewidth=0.6, zorder=0))
        for start, end, directed, label in drawing.links:
            if directed:
                self.arrow(places[start], places[end], radius, color=_FAINT, linewidth=0.6)
            if label:
                middle = 0.55 * places[start] + 0.45 * places[end] - (0, 4)
                self.text(shortened(label, 12), *middle, ha="center", size=5.5)
        if drawing.source != drawing.target:
            ends = places[[drawing.source, drawing.target]]
            self.arrow(ends[0], ends[1], 1.3 * radius, color=INK, linewidth=1.3)
        side = 2.3 * radius
        frame = Rectangle(places[drawing.target] - side / 2, side, side)
        frame.set(facecolor="white", edgecolor=_TARGET, linewidth=1.3)
        marks: list[Any] = [frame]
        for number, (place, point) in enumerate(zip(places, drawing.points, strict=True)):
            is_source = number == drawing.source
            disc = Circle(place, radius, facecolor="white", edgecolor=_FAINT, linewidth=0.6)
            if is_source:
                disc.set(color=_SOURCE)
            elif number in drawing.peers:
                disc.set(edgecolor=_SOURCE, linewidth=1.2, linestyle=(0, (2, 1)))
            marks += [disc] * (is_source or number != drawing.target)
            if point.name and radius > 2:
                ink = "white" if is_source else INK
                self.text(point.name, *place, ha="center", size=1.25 * radius, color=ink)
            if point.label:
                self.key["Labels stand above their nodes."] = None
                above = place - (0, radius + 4.5)
                self.text(shortened(point.label, 12), *above, ha="center", size=6, weight="bold")
        self.axes.add_collection(PatchCollection(marks, match_original=True))
        return top + _DRAWING + 2

    def arrow(self, start: Any, end: Any, gap: float, **style: Any) -> None:
        style |= {"arrowstyle": "-|>", "mutation_scale": 6, "shrinkA": gap, "shrinkB": gap}
        self.axes.add_artist(FancyArrowPatch(start, end, zorder=2, **style))


def _wrapped(text: str, columns: int) -> list[str]:
    """Break text into lines, but not within a matrix that fits on one."""
    glued = re.sub(rf"\[[^][]{{,{columns - 3}}}\]", lambda m: m[0].replace(" ", "\0"), text)
    return [line.replace("\0", " ") for line in wrap(glued, columns)]


def _kernels(view: ClassView) -> list[tuple[Kernel, str]]:
    return [k.corner(_LARGEST_KERNEL, _LARGEST_KERNEL) for k in (view.kernel, view.shared) if k]


def _column_edges(kernel: Kernel, notation: Notation) -> list[float]:
    """Leave room for the rows' labels, and make each column as wide as its longest entry."""
    lengths = [sum(len(str(term)) + 1 for term in notation.terms(c)) for c in kernel.combinations]
    widths = np.array(lengths)[kernel.cells].max(0, initial=4) * _CHARACTER
    return list(accumulate(widths.tolist(), initial=12.0))


def _typeset(term: str) -> str:
    return term.replace("-", "\N{MINUS SIGN}").replace("*", "\N{MIDDLE DOT}")
