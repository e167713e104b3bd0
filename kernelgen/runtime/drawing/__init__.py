"""Pictures of trained filters. matplotlib is imported when one is drawn."""
