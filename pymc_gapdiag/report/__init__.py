"""The Dataset, its verdict, tables and plots."""
