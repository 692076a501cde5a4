"""Choosing a penalty and a form of model by cross-validation."""
