"""The numba back end: generated butterflies around a register-tiled matrix product."""
