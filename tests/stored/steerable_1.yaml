# Several specs, each under the name that the checkpoint has for it.
finite:
  domain: {type: grid, group: D8}
  layers: {L: {in: "E3 + irrep(1, 4)", out: quotient(D1) + vector, size: 7}}
plane:
  domain: {type: grid, group: SO2}
  layers: {L: {in: trivial + irrep(2), out: vector * vector, size: 4}}
space:
  domain: {type: grid, dims: 3, group: O3}
  layers: {L: {in: 0e + 2e, out: 1o + 1e + 0e, size: 3, rings: [0, 1.25], widths: 0.5}}
