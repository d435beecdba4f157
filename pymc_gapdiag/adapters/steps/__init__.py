"""PyMC's steps, frozen at the run's tuning."""
