"""Bring trained layers and tensors over from escnn, which is never imported here."""
