"""What `inspect` shows."""

from .summary import Report, Summary

__all__ = ["Report", "Summary"]
