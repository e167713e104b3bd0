# Several specs, each under the name that the checkpoint has for it.
line:
  domain: {type: grid, dims: 1, group: D1}
  layers: {L: {in: dna, out: regular + vector, size: 4}}
hexagon:
  domain: {type: grid, lattice: hexagonal, group: D6}
  layers: {L: {in: E2 + quotient(D3_diagonal), out: B1 + vector, size: 5}}
cube:
  domain: {type: grid, dims: 3, group: Oh}
  layers: {L: {in: Eu + T2g + A2u, out: quotient(C4v) + T1u, size: 3}}
icosahedron:
  domain: {type: group, group: I}
  layers: {L: {in: T2 + G + H, out: regular}}
written:
  domain: {type: group, generators: {r: [1, 2, 0], m: [1, 0, 2]}}
  features: {plane: [[[-1/2, -sqrt(3)/2], [sqrt(3)/2, -1/2]], [[1, 0], [0, -1]]]}
  layers: {L: {in: plane * vector, out: regular}}
