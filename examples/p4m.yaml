# Rotations by quarter turns and mirrors on the square grid: the wallpaper group p4m.
name: p4m
domain:
  type: grid
  group: D4
layers:
  Lift: {in: trivial, out: regular, size: 3}
  Conv: {in: regular, out: regular, size: 3}
  Head: {in: regular, out: trivial, size: 1}
