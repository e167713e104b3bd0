domain:
  type: graph
  labels: true
  graphs:
    edges: [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [0, 6], [6, 7], [6, 8]]
    node_labels: [C, C, C, C, C, C, N, O, O]
    edge_labels: [ring, ring, ring, ring, ring, ring, single, single, single]
layers:
  Both: {in: trivial + neighbours, out: neighbours + trivial}
