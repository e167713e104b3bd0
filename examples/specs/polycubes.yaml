# The 24 rotations of a cube. Oh would add the mirrors, and could not tell left from right.
name: polycubes
domain: {type: grid, dims: 3, group: O}
layers:
  Lift: {in: trivial, out: regular, size: 3}
  Conv: {in: regular, out: regular, size: 3}
