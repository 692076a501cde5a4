"""What the rules for numbers and for classes share."""

from functools import cached_property

from downslope.arrays import Floats
from downslope.learn.design.layout import Design
from downslope.learn.design.matrix import Tile


class Rule:
    """Tiles given to a rule have a level for unseen labels, as `Design.with_unseen` adds."""

    design: Design
    coefficients: Floats
    covariance_root: Floats | None

    def linear(self, tile: Tile) -> Floats:
        """On the scale of the fit: logits for classes, and logs for a log target."""
        return tile.times(self._with_unseen)

    @cached_property
    def _with_unseen(self) -> Floats:
        return self.design.with_unseen(self.coefficients)[1]

    @cached_property
    def _root_with_unseen(self) -> Floats:
        assert self.covariance_root is not None
        return self.design.with_unseen(self.covariance_root)[1]
