"""The Triton back end: launches generated kernels, and the few that no layer specialises."""
