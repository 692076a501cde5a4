"""Separation in a room, where each frequency has a mix of its own."""
