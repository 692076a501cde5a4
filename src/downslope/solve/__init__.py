"""Numerical methods. Nothing here knows of files, threads or tables."""
