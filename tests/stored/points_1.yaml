name: points_1
domain: {type: points, group: O3}
layers:
  Conv: {in: 0e + 1o + 1e, out: 0e + 1o + 2e}
