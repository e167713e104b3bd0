# Save this as spec.yaml, then run: kernelgen build spec.yaml

name: lattice   # the package: from generated.lattice import Conv, prepare

domain:
  type: groupoid                      # a symmetry written out: layer(x, prepare(nodes, edges))
  nodes:                              # each class of nodes has a group, by name or by generators
    site: {group: D4}                 # a quarter turn r and a mirror m
    bond: {generators: {f: [[-1]]}}   # f swaps a bond's two ends
  edges:                              # what each automorphism of an edge does at its two ends
    along: {source: site, target: bond, automorphisms: [{source: m, target: 1}]}
    back: {source: bond, target: site, automorphisms: [{source: 1, target: m}]}

# One feature for all classes, or one for each. A class that is left out carries nothing.
layers:
  Lift: {in: {site: trivial}, out: regular}
  Conv: {in: regular, out: {site: regular, bond: trivial + vector}}
