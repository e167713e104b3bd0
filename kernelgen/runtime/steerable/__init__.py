"""Layers of rotations that the grid lacks."""
