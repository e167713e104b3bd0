"""The commands that run layers. Only `results` may be imported without loading torch."""
