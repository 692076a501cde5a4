"""Peers that do not exist on every machine."""

try:
    from sklearnex import linear_model as intelex
except ImportError:
    intelex = None
