"""The frozen mapping from a table's columns to a design, the same in fitting and predicting."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.data.block import Block
from downslope.learn.design.layout import DOUBLE_ROUNDING, SINGLE_ROUNDING, Design, Factor
from downslope.solve.extended import power_of_two
from downslope.tables import limits
from downslope.tables.features.transforms import Transform, transformed

# A term is a product of atoms. An atom is (input, power), (input, level) or (input, GAP).
Atom: TypeAlias = tuple[int, int]
Term: TypeAlias = tuple[Atom, ...]
GAP = -1
_CROWDED = 1000


@dataclass(frozen=True)
class Number:
    """`mean`, `low` and `high` are of the training values, after the transform."""

    transform: Transform
    mean: float
    low: float
    high: float
    has_gaps: bool = False
    degree: int = 1
    single: bool = False
    seen: list[float] | None = None  # The range before the transform, where that clips it.

    @property
    def name(self) -> str:
        return self.transform.name


@dataclass(frozen=True)
class Category:
    name: str
    levels: list[str | None]
    shares: list[float]


@dataclass(frozen=True)
class Encoding:
    inputs: list[Number | Category]
    interactions: list[list[int]]  # Places in `inputs`. Every part of each is a term too.
    intercept: bool = True
    penalised: bool = False  # Then baselines are fitted too, so the order of levels cannot matter.
    absorbing: bool = False  # Whether the learner can absorb a category.

    @cached_property
    def numbers(self) -> list[Number]:
        return [column for column in self.inputs if isinstance(column, Number)]

    @cached_property
    def categories(self) -> list[Category]:
        return [column for column in self.inputs if isinstance(column, Category)]

    @cached_property
    def families(self) -> list[Term]:
        """The terms in the order shown, with level 0 standing for all of a category's levels."""
        found: list[Term] = [()] if self.intercept else []
        for at, column in enumerate(self.inputs):
            powers = range(1, column.degree + 1) if isinstance(column, Number) else [0]
            found += [((at, power),) for power in powers]
        found += [tuple((at, int(self.is_number(at))) for at in both) for both in self.interactions]
        return found + [((at, GAP),) for at in self._flagged]

    @property
    def term_count(self) -> int:
        """Without listing them, since there may be far too many."""
        return sum(math.prod(len(self.values(atom, own)) for atom in own) for own in self.families)

    @cached_property
    def crowded(self) -> int | None:
        """The place in `inputs` of a category to absorb: the largest, if it stands by itself."""
        alone = [
            (len(column.levels), -at)
            for at, column in enumerate(self.inputs)
            if isinstance(column, Category)
            and not any(at in both for both in self.interactions)
            and (self.intercept or column is self.categories[0])
        ]
        levels, place = max(alone, default=(0, 0))
        others = self.term_count - levels + len(self.categories) + 2
        fits = levels * others <= limits.ABSORBED_CELLS
        return -place if self.absorbing and levels > _CROWDED and fits else None

    def terms(self, family: Term, fitted: bool = False) -> list[Term]:
        choices = (
            [(atom[0], value) for value in self.values(atom, family, fitted)] for atom in family
        )
        return list(product(*choices))

    def values(self, atom: Atom, family: Term, fitted: bool = False) -> range:
        """The levels that an atom stands for, among the terms shown or else those `fitted`."""
        column = self.inputs[atom[0]]
        if isinstance(column, Number):
            return range(atom[1], atom[1] + 1)
        # Without an intercept, the first category's levels take its place.
        whole = not self.intercept and len(family) == 1 and column is self.categories[0]
        baselines = fitted and self.penalised and self.intercept
        return range(not (whole or baselines), len(column.levels))

    def slots(self, family: Term, fitted: bool = False) -> Indices:
        """Of `terms`, without listing them."""
        offsets = np.zeros(1, np.intp)
        for atom in family:
            if isinstance(column := self.inputs[atom[0]], Category):
                levels = self.values(atom, family, fitted)
                offsets = np.add.outer(
                    offsets * len(column.levels), np.arange(levels.start, levels.stop)
                )
        return self._layout[2][family] + offsets.ravel()

    def is_number(self, at: int) -> bool:
        return isinstance(self.inputs[at], Number)

    @cached_property
    def design(self) -> Design:
        flags = len(self._flagged)
        centre = np.array([column.mean * self.intercept for column in self.numbers])
        reach = np.array([[column.low, column.high] for column in self.numbers]).reshape(-1, 2)
        rounding = [SINGLE_ROUNDING if c.single else DOUBLE_ROUNDING for c in self.numbers]
        products, factors, _ = self._layout
        scale = power_of_two(np.abs(reach.T - centre).max(axis=0) / 2)
        if not products and (np.abs(np.log2(scale)) < 100).all():
            scale = np.ones(len(scale))  # Nothing can overflow, so spare every pass the work.
        return Design(
            centre=np.r_[centre, np.zeros(flags)],
            scale=np.r_[scale, np.ones(flags)],
            rounding=np.r_[rounding, np.zeros(flags)],
            terms=np.concatenate([self.slots(family, fitted=True) for family in self.families]),
            products=products,
            factors=factors,
            flags=tuple(range(len(centre), len(centre) + flags)),
            shares=tuple(np.array(column.shares) for column in self.categories),
            crowded=None
            if self.crowded is None
            else [own.categories for own in factors].index((self.place(self.crowded),)),
        )

    def place(self, at: int) -> int:
        """An input's position among the numbers, or among the categories."""
        return self._places[at]

    def encode(self, block: Block) -> Block:
        """Transform the numbers, fill their gaps and add the columns that mark the gaps."""
        columns = transformed(block.numbers.T, [column.transform for column in self.numbers])
        if self._flagged:
            flagged = [self.place(at) for at in self._flagged]
            columns = np.concatenate([columns, np.isnan(columns[flagged])])
            for place, gaps in zip(flagged, columns[-len(flagged) :], strict=True):
                np.copyto(columns[place], self.numbers[place].mean, where=gaps > 0)
        return replace(block, numbers=columns.T)

    def filled(self, numbers: Floats) -> Floats:
        """Encoded numbers with any remaining gap, in a column that had none, at its mean."""
        means = np.r_[[column.mean for column in self.numbers], np.zeros(len(self._flagged))]
        return np.where(np.isnan(numbers), means, numbers)

    @cached_property
    def _flagged(self) -> list[int]:
        return [at for at, c in enumerate(self.inputs) if isinstance(c, Number) and c.has_gaps]

    @cached_property
    def _places(self) -> list[int]:
        counters = {True: iter(range(len(self.inputs))), False: iter(range(len(self.inputs)))}
        return [next(counters[self.is_number(at)]) for at in range(len(self.inputs))]

    @cached_property
    def _layout(self) -> tuple[tuple[tuple[int, ...], ...], tuple[Factor, ...], dict[Term, int]]:
        """The design's products and factors, and each family's first slot."""
        linear = [((at, 1),) for at in range(len(self.inputs)) if self.is_number(at)]
        dense: list[Term] = [(), *linear, *(((at, GAP),) for at in self._flagged)]
        slots = {family: slot for slot, family in enumerate(dense)}
        products, factors = [], []
        for family in self.families:
            if family not in slots and all(self.is_number(at) for at, _ in family):
                slots[family] = len(slots)
                products.append(tuple(self.place(at) for at, power in family for _ in range(power)))
        start = len(slots)
        for family in self.families:
            if family not in slots:
                places = tuple(self.place(at) for at, _ in family if not self.is_number(at))
                shape = tuple(len(self.categories[place].levels) for place in places)
                numbers = tuple(atom for atom in family if self.is_number(atom[0]))
                factors.append(Factor(places, shape, slots[numbers] - 1 if numbers else None))
                slots[family], start = start, start + factors[-1].size
        return tuple(products), tuple(factors), slots
