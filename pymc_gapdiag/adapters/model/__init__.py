"""A PyMC model as rows: its layout, support and density."""
