"""Sound files in and out, and the frames and filters in between."""
