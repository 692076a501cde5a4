"""Terms as users see them: their names, and their coefficients in the data's own units."""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import product

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.solve.extended import Extended
from downslope.tables.encoding import GAP, Atom, Category, Encoding, Term


class Terms:
    """Multiplies out the centred, scaled terms that were fitted, in exact fractions."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self._terms = encoding, encoding.terms()
        self.names = [":".join(map(self._name, term)) or "intercept" for term in self._terms]
        self.slots = np.array(list(map(encoding.slot, self._terms)), dtype=np.intp)
        shares: dict[Term, dict[int, Fraction | int]] = defaultdict(dict)
        for fitted in encoding.fitted_terms:
            slot = encoding.slot(fitted)
            for parts in product(*map(self._expanded, fitted)):
                term = tuple(atom for atom, _ in parts if atom)
                if share := math.prod((share for _, share in parts), start=Fraction(1)):
                    shares[term][slot] = share
        self._shares = [shares[term] for term in self._terms]

    @property
    def diagonal(self) -> Floats:
        """The factor by which each term's own fitted coefficient enters it."""
        pairs = zip(self._shares, self.slots.tolist(), strict=True)
        return np.array([_rounded(own[slot]) for own, slot in pairs])

    def columns(self, index: int) -> list[str]:
        return [self.encoding.inputs[at].name for at, _ in self._terms[index]]

    def is_indicator(self, index: int) -> bool:
        return any(
            value == GAP or not self.encoding.is_number(at) for at, value in self._terms[index]
        )

    def places(self, slots: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.slots, slots))

    def exactly(self, coefficients: Extended) -> Floats:
        """One vector of coefficients, rounded only at the very end."""
        pairs = zip(coefficients.high.tolist(), coefficients.low.tolist(), strict=True)
        exact = [Fraction(high) + Fraction(low) if low else Fraction(high) for high, low in pairs]
        sums = (sum(share * exact[slot] for slot, share in own.items()) for own in self._shares)
        return np.array(list(map(_rounded, sums)))

    def of(self, by_slot: Floats) -> Floats:
        """Any number of vectors, in float64."""
        result = np.empty((len(self.names), *by_slot.shape[1:]))
        for index, own in enumerate(self._shares):
            result[index] = np.array(list(map(_rounded, own.values()))) @ by_slot[list(own)]
        return result

    def _name(self, atom: Atom) -> str:
        column, value = self.encoding.inputs[atom[0]], atom[1]
        if isinstance(column, Category):
            gap = (
                "(missing)"
                if column.levels[value] is None and "missing" in column.levels
                else "missing"
            )
            return f"{column.name}[{column.levels[value] or gap}]"
        if value == GAP:
            return f"{column.name}[missing]"
        return column.transform.label + (f"^{value}" if value > 1 else "")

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
