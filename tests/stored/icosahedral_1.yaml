domain: {type: icosahedral, group: D6}
layers:
  Conv: {in: regular + vector + B1, out: quotient(D1_face) + E2 + pseudoscalar}
