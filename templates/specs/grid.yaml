# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: p4m       # the package: from generated.p4m import Conv

domain:
  type: grid
  group: D4     # quarter turns and mirrors. Others: C4, C2, C1, D2, D1, ...
  # Turns that the grid lacks are sampled: C8, D8, SO2, O2, or SO3 and O3 with dims: 3.
  # dims: 3               # with O, Oh, T, ...; or 1, with D1
  # lattice: hexagonal    # with C6, D6, ...

# A layer fixes its features and its stencil. Widths, strides and padding are chosen in Python.
# Features: trivial, regular, vector, pseudoscalar, an irrep such as B1, vector * vector, or a list.
layers:
  Lift: {in: trivial, out: regular, size: 3}    # an image to a response for each orientation
  Conv: {in: regular, out: regular, size: 3}    # a group convolution
  Head: {in: regular, out: trivial, size: 1}    # back to channels that only move with the image
