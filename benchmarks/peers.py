"""Peers that do not exist on every machine."""

try:
    from sklearnex import linear_model as intelex
    from sklearnex.cluster import KMeans as IntelexKMeans
except ImportError:
    intelex = IntelexKMeans = None
