"""Exact matrices, groups, representations and groupoids. No floats, no domains."""
