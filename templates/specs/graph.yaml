# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: molecules       # the package: from generated.molecules import Conv, prepare

domain:
  type: graph
  # The graphs whose frequent neighbourhoods get kernels of their own. Usually a path: a TU folder,
  # or a graph6, GraphML or edge list file. The layers also work on graphs that are not here.
  graphs:
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [0, 6]]    # toluene's carbon atoms
    - [[0, 1], [1, 2], [2, 3], [1, 4]]                            # isopentane's
  hops: 1             # the neighbourhoods' radius; 0 for an ordinary graph convolution, or all
  labels: false       # whether node and edge labels tell classes apart
  directed: false
  max_weights: 4096   # for each pair of fields, or all
  unseen: shared      # other classes get the shared kernel; or error

# Features: trivial (a row for each node), neighbours (a row for each member of each node's
# neighbourhood), or a list of them. Widths are chosen in Python.
layers:
  Lift: {in: trivial, out: neighbours}
  Conv: {in: neighbours, out: neighbours}
  Head: {in: neighbours, out: trivial}
