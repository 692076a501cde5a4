"""Logistic regression: the likelihood, its maximum, and Firth's estimate."""
