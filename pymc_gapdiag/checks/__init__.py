"""Tests of the user's run, and of what the bounds assume."""
