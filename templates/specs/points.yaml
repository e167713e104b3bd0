# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: atoms     # the package: from generated.atoms import Conv

domain:
  type: points  # layer(x, edge_index, vectors, radial)
  group: O3     # rotations and mirrors. Others: SO3, and in the plane O2 and SO2

# Features are irreps as e3nn writes them. Widths and radial features are chosen in Python.
layers:
  Lift: {in: 0e, out: 0e + 1o + 2e}
  Conv: {in: 0e + 1o + 2e, out: 0e + 1o + 2e}    # add max_m: 1 for a cheaper kernel
  Head: {in: 0e + 1o + 2e, out: 0e}
