"""Checking a whole model for equivariance. Each domain supplies a `Domain`."""
