"""From files and frames to typed columns, and from typed columns to blocks."""
