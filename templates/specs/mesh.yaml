# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: surface   # the package: from generated.surface import Conv, prepare

domain:
  type: mesh    # layer(x, mesh), with mesh = prepare(vertices, faces)
  group: SO2    # gauges turn. With O2 they also flip, and the mesh needs no orientation

# Features are sums of orders: 0 is a scalar, 1 a tangent vector. Widths are chosen in Python.
layers:
  Lift: {in: 0, out: 0 + 1 + 2}
  Conv: {in: 0 + 1 + 2, out: 0 + 1 + 2}
  Head: {in: 0 + 1 + 2, out: 0}
