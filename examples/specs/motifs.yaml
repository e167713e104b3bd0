# DNA reads the same on its other strand: reversed, with each base replaced by its complement.
name: motifs
domain: {type: grid, dims: 1, group: D1}
layers:
  Scan: {in: dna, out: regular, size: 11}
