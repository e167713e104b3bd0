# The layers of a U-Net with quarter turns and mirrors.
name: unet
domain: {type: grid, group: D4}
layers:
  Lift: {in: trivial, out: regular, size: 3}
  Conv: {in: regular, out: regular, size: 3}
  Head: {in: regular, out: trivial, size: 1}
