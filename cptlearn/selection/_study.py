"""One table, read and factorised once, from which every feature's test is prepared."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._tables import Table, complete_rows
from ..conditional import AutoConditional, dependent_rows, law_from_own_rows
from ..independence import Experiment, Options, Sample, check_outcome_left_out, model_seed, prepare
from ..learning import Design
from ..statistics import Outcome


@dataclass
class Rows:
    """The labelled rows, with their labels, and any unlabelled ones."""

    table: Table
    y: Table
    groups: np.ndarray | None
    crossed: np.ndarray | None
    strata: np.ndarray | None
    unlabelled: Table | None

    def take(self, rows: np.ndarray) -> "Rows":
        if rows.all():
            return self
        labels = (self.groups, self.crossed, self.strata)
        groups, crossed, strata = (None if c is None else c[rows] for c in labels)
        table, y = self.table.take(rows), self.y.take(rows)
        return Rows(table, y, groups, crossed, strata, self.unlabelled)


class Study:
    """What the tests of all features share. Workers get one copy of it each."""

    def __init__(self, rows: Rows, options: Options, seed: int, clearly_null: float) -> None:
        """A p-value above `clearly_null` need not be precise."""
        self.rows, self.options, self.seed, self.clearly_null = rows, options, seed, clearly_null
        self.design = Design(rows.table, rows.strata, options.assume_sparse)
        # scikit-learn's users give classes as integers, whose order may mean nothing.
        self.outcome = Outcome(rows.y, seed, maybe_classes=options.alternative == "two-sided")
        self.dependent = dependent_rows(rows.table, None, rows.groups)
        self._stacked: Design | None = None
        self._stacked_groups = None
        if rows.unlabelled is not None:
            self._stacked = Design(rows.table.stack(rows.unlabelled), None, options.assume_sparse)
            codes = rows.groups
            if codes is not None:
                codes = np.r_[codes, codes.max() + 1 + np.arange(len(rows.unlabelled))]
            self._stacked_groups = dependent_rows(self._stacked.whole, None, codes)

    def check(self, tested: list[int]) -> None:
        """Refuse a table that holds y, or gaps in tested columns that may not be omitted."""
        table = self.rows.table
        check_outcome_left_out(self.rows.y, self.design)
        for part, where in ((table, ""), (self.rows.unlabelled, " of X_unlabelled")):
            if part is None:
                continue
            for j in np.intersect1d(np.flatnonzero(~np.isfinite(part.values).all(axis=0)), tested):
                column = {f"Column {table.names[j]!r}{where}": part.values[:, j]}
                complete_rows(column, self.options.nan_policy)

    @property
    def has_drafts(self) -> bool:
        """Whether a draft of a test is much cheaper than the test."""
        model = self.options.conditional
        return type(model) is AutoConditional and model.max_complexity != "linear"

    def experiment(
        self, columns: list[int], dropped: tuple[int, ...] = (), draft: bool = False
    ) -> Experiment:
        """Prepare the test of some columns, given all others that are not `dropped`.

        A `draft` has a linear law, and searches for no new terms in y.
        """
        known = self._with_known(columns)
        if known is not self:
            experiment = known.experiment(columns, dropped, draft)
            omitted = experiment.summary.n_omitted + len(self.design) - len(known.design)
            experiment.summary = replace(experiment.summary, n_omitted=omitted)
            return experiment
        options = self.options
        if draft:
            linear = copy.copy(options.conditional)
            linear.max_complexity = "linear"
            options = replace(options, conditional=linear, draft=True)
        seed = (self.seed << 32) + columns[0]
        design = self.design.without([*columns, *dropped])
        sample = Sample(
            self.rows.table.select(columns),
            self.outcome,
            design,
            self.rows.groups,
            self.dependent,
            crossed=self.rows.crossed,
            positions=np.concatenate(
                [columns, np.delete(self.design.columns, [*columns, *dropped])]
            ),
        )
        if self._stacked is not None and len(design.columns):
            found = law_from_own_rows(
                options.conditional,
                self._stacked.without([*columns, *dropped]),
                self._stacked.whole.select(columns),
                self._stacked_groups,
                model_seed(seed),
            )
            sample.law = found._replace(law=found.law.take(np.arange(len(design))))
        return prepare(sample, options, seed)

    def _with_known(self, columns: list[int]) -> "Study":
        """Give the study of the rows in which `columns` are known."""

        def known(table: Any) -> np.ndarray:
            return np.isfinite(table.values[:, columns]).all(axis=1)

        rows = self.rows.take(known(self.rows.table))
        if len(rows.table) < 3:
            names = [rows.table.names[j] for j in columns]
            raise ValueError(f"{names} is known in only {len(rows.table)} rows. Drop it.")
        if rows.unlabelled is not None and not known(rows.unlabelled).all():
            rows = replace(rows, unlabelled=rows.unlabelled.take(known(rows.unlabelled)))
        return (
            self if rows is self.rows else Study(rows, self.options, self.seed, self.clearly_null)
        )
