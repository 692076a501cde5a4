"""Gradient descent on a linear model's cost."""
