# The bonds between the heavy atoms of some common molecules.
name: molecules
domain:
  type: graph
  graphs:
    # aspirin
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [0, 6], [6, 7], [6, 8], [1, 9], [9, 10],
       [10, 11], [10, 12]]
    # caffeine
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [4, 6], [6, 7], [7, 8], [8, 3], [0, 9],
       [1, 10], [2, 11], [5, 12], [6, 13]]
    # ibuprofen
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [0, 6], [6, 7], [7, 8], [7, 9], [3, 10],
       [10, 11], [10, 12], [12, 13], [12, 14]]
    # naphthalene
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [4, 6], [6, 7], [7, 8], [8, 9], [9, 5]]
    # nicotine
    - [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0], [0, 6], [6, 7], [7, 8], [8, 9], [9, 10],
       [10, 6], [10, 11]]
layers:
  Lift: {in: trivial, out: neighbours}
  Conv: {in: neighbours, out: neighbours}
  Head: {in: neighbours, out: trivial}
