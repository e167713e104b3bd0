name: atoms
domain:
  type: points
  group: O3
layers:
  Lift: {in: 0e, out: 0e + 1o + 2e}
  Conv: {in: 0e + 1o + 2e, out: 0e + 1o + 2e}
  Head: {in: 0e + 1o + 2e, out: 0e}
