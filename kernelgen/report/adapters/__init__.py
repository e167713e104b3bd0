"""One adapter for each domain, which says what its classes look like."""
