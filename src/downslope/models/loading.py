"""`downslope.load`."""

from downslope.files import PathLike
from downslope.models import file
from downslope.models.clusters import Clustering
from downslope.models.model import Model


def load(path: PathLike) -> Model | Clustering:
    """Open a model that `save` or a command wrote."""
    with file.read(path) as (result, predictor):
        kind = Clustering if result["task"] == "clustering" else Model
        return kind.from_saved(result, predictor)
