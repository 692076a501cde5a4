"""What the text in a cell means."""
