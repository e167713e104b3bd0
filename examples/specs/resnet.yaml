# The layers of a residual network with quarter turns and mirrors.
name: resnet
domain: {type: grid, group: D4}
layers:
  Lift: {in: trivial, out: regular, size: 3}
  Conv: {in: regular, out: regular, size: 3}
  Shortcut: {in: regular, out: regular, size: 1}
