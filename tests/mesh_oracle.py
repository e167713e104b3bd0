"""The gauge equivariant mesh convolution as its paper defines it: with angles, edge by edge."""

from functools import cache

import sympy
import torch


def parse(group, feature):
    """Return each summand's order, and whether a mirror negates it."""
    return [(int(w.strip(" o")), group == "O2" and w.strip() == "0o") for w in feature.split("+")]


def rho(irreps, angle, mirrored=False):
    """Flip the second axis if `mirrored`, and then turn."""
    blocks, sign = [], -1 if mirrored else 1
    for order, is_pseudo in irreps:
        c, s = (order * angle).cos(), (order * angle).sin()
        turn = torch.stack([c, -s * sign, s, c * sign]).view(2, 2)
        blocks.append(turn if order else angle.new_tensor([[sign if is_pseudo else 1]]))
    return torch.block_diag(*blocks)


@cache
def basis(group, source, target):
    """Return the self kernels, and the neighbour kernels at the angle 0, in echelon form."""
    source, target = parse(group, source), parse(group, target)

    def generator(irreps):
        return sympy.diag(*(sympy.Matrix([[0, -n], [n, 0]]) if n else 0 for n, _ in irreps))

    def mirror(irreps):
        return sympy.diag(*(sympy.diag(1, -1) if n else 1 - 2 * odd for n, odd in irreps))

    rows, columns = mirror(target).rows, mirror(source).rows
    kernel = sympy.Matrix(rows, columns, sympy.symbols(f"k:{rows * columns}"))
    edge, found = [mirror] * (group == "O2"), []
    for actions in ([generator, *edge], edge):
        equations = [0, *(e for f in actions for e in f(target) * kernel - kernel * f(source))]
        free = sympy.Matrix(equations).jacobian(list(kernel)).nullspace()
        echelon = sympy.Matrix.hstack(*free).T.rref()[0].tolist()
        found.append(torch.tensor([[*map(float, row)] for row in echelon]).view(-1, rows, columns))
    return [each.double() for each in found]


def normal(vertices, faces, p, towards):
    """Average by area. Without `towards`, the faces' winding says which side is up."""
    total = 0
    for a, b, c in (vertices[face] for face in faces if p in face):
        area = torch.cross(b - a, c - a, dim=0)
        total = total + (area if towards is None or area @ towards > 0 else -area)
    return total / total.norm()


def cross_matrix(axis):
    return torch.cross(torch.eye(3).to(axis), axis.expand(3, 3), dim=1)


def convolve(kind, x, vertices, faces, gauges, weight, message=lambda m: m, mean=False):
    """`gauges` [vertices, 2, 3] give the first axes, and under O2 the sides of a gentle mesh."""
    group, faces = kind[0], faces.tolist()
    source, target = parse(group, kind[1]), parse(group, kind[2])
    own, around = basis(*kind)
    own, around = (
        torch.einsum("oiw,wts->otis", w, b).flatten(2).flatten(0, 1)
        for w, b in zip(weight.split([len(own), len(around)], 2), (own, around), strict=True)
    )

    def fields(irreps, count, *element):
        return torch.block_diag(*[rho(irreps, *element)] * count)

    axes = []
    for p, (first, second) in enumerate(gauges):
        n = normal(vertices, faces, p, first.cross(second, dim=0) if group == "O2" else None)
        first = first - (first @ n) * n
        axes.append((first / first.norm(), n.cross(first / first.norm(), dim=0), n))
    rows, (outs, ins, _) = [], weight.shape
    for p, (e1, e2, n) in enumerate(axes):
        messages = []
        for q in sorted({q for face in faces if p in face for q in face} - {p}):
            chord, (first, _, m) = vertices[q] - vertices[p], axes[q]
            theta, mirrored = torch.atan2(chord @ e2, chord @ e1), group == "O2" and m @ n < 0
            m = -m if mirrored else m
            axis = m.cross(n, dim=0)
            alpha = torch.atan2(axis.norm(), m @ n)
            carried = torch.matrix_exp(cross_matrix(alpha * axis / axis.norm())) @ first
            transport = fields(source, ins, torch.atan2(carried @ e2, carried @ e1), mirrored)
            in_frame = around @ fields(source, ins, -theta) @ transport @ x[q]
            if group == "O2":
                flip = fields(target, outs, 0 * theta, True)
                in_frame = (message(in_frame) + flip @ message(flip @ in_frame)) / 2
            else:
                in_frame = message(in_frame)
            messages.append(fields(target, outs, theta) @ in_frame)
        rows.append(own @ x[p] + sum(messages) / (len(messages) if mean else 1))
    return torch.stack(rows)


def transform(group, feature, x, angles, mirrored):
    irreps = parse(group, feature)
    matrices = torch.stack([rho(irreps, *each) for each in zip(angles, mirrored, strict=True)])
    return (x.view(len(x), -1, matrices.shape[1]) @ matrices.mT).flatten(1)
