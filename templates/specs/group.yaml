# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: capsid    # the package: from generated.capsid import Mix

domain:
  type: group   # a finite group with no space: layers map [..., channels] to [..., channels]
  group: I      # the icosahedron's 60 rotations. Others: Ih, T, O, Oh, Cn, Dn, Sn, An
  # generators: {a: [1, 2, 0], b: [1, 0, 2]}    # or your own, as permutations or exact matrices

# Features: trivial, regular, vector, an irrep such as H, products such as vector * vector, or sums.
layers:
  Lift: {in: vector, out: regular}
  Mix: {in: regular, out: regular}
  Head: {in: regular, out: [trivial, vector]}
