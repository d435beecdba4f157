"""The public calls and the command line."""
