"""`separate`: from a recording to its sources."""
