"""Everything that knows about PyMC."""
