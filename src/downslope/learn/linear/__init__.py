"""Least squares and ridge, and the covariances of their estimates."""
