"""What `inspect` shows. An adapter for each domain fills `view.py`, and every output reads that."""

from .summary import Report, Summary

__all__ = ["Report", "Summary"]
