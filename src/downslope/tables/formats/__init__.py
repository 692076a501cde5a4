"""Finding the cells in each kind of file."""
