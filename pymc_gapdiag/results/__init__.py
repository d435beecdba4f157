"""Findings, verdicts, and the one decision."""
