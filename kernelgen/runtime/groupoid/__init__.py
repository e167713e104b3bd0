"""Layers on a groupoid that its spec writes out."""
