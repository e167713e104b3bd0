"""Gauge equivariant convolution on the icosahedral grid."""
