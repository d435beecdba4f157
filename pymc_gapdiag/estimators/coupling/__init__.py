"""The bulk relaxation time, from pairs of coupled chains."""
