"""The search for regions that the run missed."""
