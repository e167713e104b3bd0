"""What `inspect` shows."""

from .summary import Report

__all__ = ["Report"]
