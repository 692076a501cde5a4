"""Rows in blocks, and passes over them. Learners never know where the blocks are kept."""
