"""Terms as users see them: their names, and their coefficients in the data's own units."""

import math
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.solve.extended import Extended
from downslope.tables.features.encoding import GAP, Atom, Category, Encoding, Term


class Terms:
    """Multiplies out the centred, scaled terms that were fitted, in exact fractions.

    A level by itself needs no such care, and there may be very many, so those go by arrays.
    """

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, families = encoding, encoding.families
        slots = list(map(encoding.slots, families))
        self.slots = np.concatenate(slots)
        self.families = np.repeat(np.arange(len(families)), list(map(len, slots)))
        self.names = [name for family in families for name in self._names(family)]
        joined = {at for both in encoding.interactions for at in both}
        self._baselines = np.full(len(self.slots), -1)  # The slot to take from a level's own.
        shares: dict[Term, dict[int, Fraction | int]] = defaultdict(dict)
        shown: dict[int, Term] = {}
        for number, family in enumerate(families):
            rows, fitted = np.flatnonzero(self.families == number), encoding.slots(family, True)
            if (
                len(family) == 1
                and not encoding.is_number(family[0][0])
                and family[0][0] not in joined
            ):
                if len(fitted) > len(rows):
                    self._baselines[rows], shares[()][int(fitted[0])] = fitted[0], 1
                continue
            shown.update(zip(rows.tolist(), encoding.terms(family), strict=True))
            for slot, term in zip(fitted.tolist(), encoding.terms(family, True), strict=True):
                for parts in product(*map(self._expanded, term)):
                    if share := math.prod((share for _, share in parts), start=Fraction(1)):
                        shares[tuple(atom for atom, _ in parts if atom)][slot] = share
        self._shares = {row: shares[term] for row, term in shown.items()}

    @property
    def diagonal(self) -> Floats:
        """The factor by which each term's own fitted coefficient enters it."""
        factors = np.ones(len(self.slots))
        for row, own in self._shares.items():
            factors[row] = _rounded(own[self.slots[row]])
        return factors

    def columns(self, index: int) -> list[str]:
        return [self.encoding.inputs[at].name for at, _ in self._family(index)]

    def is_indicator(self, index: int) -> bool:
        return any(
            value == GAP or not self.encoding.is_number(at) for at, value in self._family(index)
        )

    def places(self, slots: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.slots, slots))

    def exactly(self, coefficients: Extended) -> Floats:
        """One vector of coefficients, rounded only at the very end."""
        high, low = coefficients.high, coefficients.low
        exact = cache(lambda slot: Fraction(high.item(slot)) + Fraction(low.item(slot)))
        result = self._of_levels(high)
        for row, own in self._shares.items():
            result[row] = _rounded(sum(share * exact(slot) for slot, share in own.items()))
        return result

    def of(self, by_slot: Floats) -> Floats:
        """Any number of vectors, in float64."""
        result = self._of_levels(by_slot)
        for row, own in self._shares.items():
            result[row] = np.array(list(map(_rounded, own.values()))) @ by_slot[list(own)]
        return result

    def _of_levels(self, by_slot: Floats) -> Floats:
        result, based = by_slot[self.slots], self._baselines >= 0
        result[based] -= by_slot[self._baselines[based]]
        return result

    def _family(self, index: int) -> Term:
        return self.encoding.families[int(self.families[index])]

    def _names(self, family: Term) -> list[str]:
        parts = [self._atom_names(atom, family) for atom in family]
        return (
            parts[0]
            if len(parts) == 1
            else [":".join(own) or "intercept" for own in product(*parts)]
        )

    def _atom_names(self, atom: Atom, family: Term) -> list[str]:
        column, value = self.encoding.inputs[atom[0]], atom[1]
        name = column.name
        if isinstance(column, Category):
            gap = (
                "(missing)"
                if column.levels[-1] is None and "missing" in column.levels
                else "missing"
            )
            levels = column.levels[self.encoding.values(atom, family).start :]
            return [f"{name}[{level or gap}]" for level in levels]
        if value == GAP:
            return [f"{name}[missing]"]
        return [column.transform.label + (f"^{value}" if value > 1 else "")]

    def _expanded(self, atom: Atom) -> list[tuple[Atom | None, Fraction | int]]:
        """A fitted atom as a sum of shown ones, with None for the constant."""
        (at, value), encoding = atom, self.encoding
        column = encoding.inputs[at]
        if isinstance(column, Category) and value == 0 and encoding.intercept:
            return [(None, 1), *(((at, level), -1) for level in range(1, len(column.levels)))]
        if isinstance(column, Category) or value == GAP:
            return [(atom, 1)]
        design, place = encoding.design, encoding.place(at)
        shift, scale = Fraction(-design.centre[place]), Fraction(design.scale[place]) ** value
        return [
            (
                (at, power) if power else None,
                math.comb(value, power) * shift ** (value - power) / scale,
            )
            for power in range(value + 1)
        ]


def _rounded(value: Fraction | int) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
