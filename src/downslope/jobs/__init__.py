"""Whole jobs, from a raw table to a result."""
