"""Gauge equivariant layers on triangle meshes."""
