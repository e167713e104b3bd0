"""Layers for continuous rotations: turn into an edge's frame, apply a kernel, turn back, sum."""
