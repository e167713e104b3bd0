domain:
  type: groupoid
  nodes:
    site: {group: D3}
    bond: {generators: {f: [[-1]]}}
  edges:
    along: {source: site, target: bond, automorphisms: [{source: m, target: f}]}
    back: {source: bond, target: site, automorphisms: [{source: f, target: 1}, {source: 1, target: r m}]}
    free: {source: bond, target: bond}
features:
  bond: {skew: {f: [[1, 1], [0, -1]]}}
layers:
  Conv: {in: {site: regular, bond: skew}, out: trivial + vector}
