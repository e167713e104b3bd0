name: mesh_1
domain: {type: mesh, group: O2}
layers:
  Conv: {in: 0 + 0o + 1 + 2, out: 0 + 1 + 0o + 2}
