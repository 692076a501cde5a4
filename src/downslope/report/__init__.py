"""Showing results. These modules read the plain form of a result and nothing else."""
