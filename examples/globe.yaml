name: globe
domain:
  type: icosahedral
  group: C6
layers:
  Lift: {in: trivial, out: regular}
  Conv: {in: regular, out: regular}
  Head: {in: regular, out: trivial, size: 1}
