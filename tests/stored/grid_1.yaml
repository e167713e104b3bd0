domain: {type: grid, group: D4}
layers:
  Lift: {in: trivial, out: [regular, vector, trivial, B2], size: 5}
  Conv: {in: [regular, vector, trivial, B2], out: [regular, E, pseudoscalar, B1], size: 2}
