"""Seeds, workers, progress and the allowance."""
