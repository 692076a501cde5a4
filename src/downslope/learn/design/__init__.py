"""The design matrix as an operator over blocks, and its moments."""
