"""Users' input, read as they have it."""
