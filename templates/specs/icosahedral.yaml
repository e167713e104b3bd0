# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: globe         # the package: from generated.globe import Conv, vertices

domain:
  type: icosahedral
  group: C6         # the 60 rotations. D6 adds the mirror images.
  corners: solved   # or zero, as in the Icosahedral CNN

# One build serves every level. Widths and strides are chosen in Python.
# Features: trivial, regular, vector, quotient(C2), an irrep such as E2, or a list of them.
layers:
  Lift: {in: trivial, out: regular}             # a vertex and its ring of neighbours
  Conv: {in: regular, out: regular}
  Head: {in: regular, out: trivial, size: 1}    # each vertex alone
