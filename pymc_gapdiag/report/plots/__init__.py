"""Plots on matplotlib, which follow the ArviZ style in use."""
