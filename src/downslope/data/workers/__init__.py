"""Dask workers as a place for blocks. Only this package imports `distributed`."""
