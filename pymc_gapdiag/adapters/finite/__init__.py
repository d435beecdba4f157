"""A sampler made finite: tables, grids and the discrete part."""
