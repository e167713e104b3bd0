"""The ordinary Python behind generated layers. Each package holds its own copy."""
