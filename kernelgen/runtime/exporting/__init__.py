"""Rewrite a model in plain torch, for ONNX and for machines without this package."""
