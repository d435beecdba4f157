"""Samplers as NextState oracles: the protocol, its plain forms and its wrappers."""
