"""What a copy resamples: rows, rows within their group, or whole groups."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._tables import Encoder, Table, read_labels
from ..conditional import (
    AutoConditional,
    CategoricalClassifier,
    CountRegression,
    GaussianLinear,
    GaussianRegressor,
    Logistic,
)
from ..distributions import Distribution
from ..learning import Design
from ..sampling import match_law

# In standard errors. By chance x passes it in 1% of tests, and y must pass it too.
_ORDER_MATTERS = 2.6


@dataclass
class Units:
    """The x and Z that the law describes, and the way back from them to the rows."""

    x: Table
    design: Design
    groups: np.ndarray | None
    first_rows: np.ndarray | None = None
    of_row: np.ndarray | None = None
    summarised: bool = False  # Whether `design` holds less than the groups' rows of Z do.
    within_groups: bool = False

    def from_rows(self, values: np.ndarray) -> np.ndarray:
        return values if self.first_rows is None else values[self.first_rows]


def find_units(
    x: Table, design: Design, groups: np.ndarray | None, conditional: BaseEstimator | Distribution
) -> Units:
    """Resample whole groups if x is constant within each, and rows otherwise."""
    if groups is None:
        return Units(x, design, None)
    first = np.unique(groups, return_index=True)[1]
    if len(_varying(x, groups)):
        return Units(x, design, groups)
    strata = design.strata
    if strata is not None and (strata != strata[first][groups]).any():
        raise ValueError(
            "x is constant within groups, so whole groups trade places, but some groups lie in "
            "more than one stratum. Give each group one stratum."
        )
    z, strata = design.table, None if strata is None else strata[first]
    if isinstance(conditional, Distribution):
        _check_one_law_a_group(conditional, x, first[groups])
    if isinstance(conditional, Distribution) or not len(_varying(z, groups)):
        return Units(
            x.take(first), Design(z.take(first), strata, design.sparse), None, first, groups
        )
    grouped = Design(_summarise(z, groups, first, conditional), strata, design.sparse)
    # Groups that all go through the same rows of Z, such as visits 1 to 3, differ in nothing.
    alike = grouped.is_trivial() and not len(_varying(z, _visits(groups, design.strata)))
    if grouped.is_trivial() and not alike and _takes_any_columns(conditional):
        grouped = Design(_courses(z, groups, first), strata, design.sparse)
    return Units(x.take(first), grouped, None, first, groups, summarised=not alike)


def within_groups(units: Units, method: str, statistic_name: str) -> Units:
    """Keep each group's own values of x, for a statistic that cannot count groups itself."""
    if method != "permutation":
        raise ValueError(
            f"x varies within groups, and the randomization test draws rows independently, which "
            f"{statistic_name} does not allow for. Use 'gcm', 'hsic' or 'dcor', or the "
            "permutation test."
        )
    design, strata = units.design, units.groups
    if design.strata is not None:
        strata = read_labels(np.column_stack([design.strata, strata]), "strata")  # type: ignore[list-item]
    return Units(units.x, Design(design.table, strata, design.sparse), None, within_groups=True)


def check_order_is_free(
    residuals: np.ndarray, targets: np.ndarray, groups: np.ndarray, statistic_name: str
) -> None:
    """Refuse to shuffle within groups along which both x's residuals and y are correlated."""
    if min(_serial_score(residuals, groups), _serial_score(targets, groups)) > _ORDER_MATTERS:
        raise ValueError(
            f"Within groups, x and y both resemble their neighbouring rows. {statistic_name} needs "
            "the rows of a group to trade places, which would hide that and find false "
            "dependence. Use 'gcm', 'hsic' or 'dcor', which count each group as one term."
        )


def _serial_score(columns: np.ndarray, groups: np.ndarray) -> float:
    """Give the largest lag-one covariance within groups, in standard errors from a shuffle's."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)[groups]
    neighbours, scores = np.diff(groups[order]) == 0, []
    for column in columns.T:
        centred = column - _means(column, groups)[groups]
        products = (centred[order[1:]] * centred[order[:-1]])[neighbours]
        excess = products.sum() + (centred**2 / sizes).sum()
        scores.append(abs(excess) / (np.linalg.norm(products) or np.inf))
    return max(scores)


def _varying(table: Table, codes: np.ndarray) -> np.ndarray:
    """Find the columns that differ between rows with the same code."""
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    values, leading = table.values, table.values[first[codes]]
    return np.flatnonzero(
        ((values != leading) & ~(np.isnan(values) & np.isnan(leading))).any(axis=0)
    )


def _visits(groups: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Give one code to the k-th rows of all groups of a stratum."""
    order, place = np.argsort(groups, kind="stable"), np.empty_like(groups)
    place[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return place if strata is None else place + len(groups) * strata


def _check_one_law_a_group(law: Distribution, x: Table, leaders: np.ndarray) -> None:
    law = match_law(law, len(x))
    densities = law.log_density(law.decode(law.encode(x)))
    if not np.allclose(densities, densities[leaders], equal_nan=True):
        raise ValueError(
            "x is constant within groups, so each group draws it once, but the law differs "
            "between the rows of a group. Give every row its group's law."
        )


def _takes_any_columns(conditional: BaseEstimator) -> bool:
    """Whether the model can do without the names and types of the user's own columns."""
    if isinstance(conditional, GaussianRegressor | CategoricalClassifier):
        return not any(isinstance(part, Pipeline) for part in conditional.get_params().values())
    return isinstance(conditional, AutoConditional | GaussianLinear | Logistic | CountRegression)


def _summarise(
    z: Table, groups: np.ndarray, first: np.ndarray, conditional: BaseEstimator
) -> Table:
    """Give one row for each group: the means of numbers, and the shares of categories."""
    summary, varying = z.take(first), _varying(z, groups).tolist()
    numeric = [j for j in varying if z.categories[j] is None]
    if numeric:
        summary = summary.with_values({j: _means(z.values[:, j], groups) for j in numeric})
    factors = [j for j in varying if j not in numeric]
    if not factors:
        return summary
    if not _takes_any_columns(conditional):
        raise ValueError(
            f"x is constant within groups, so its model needs one row for each group, but the "
            f"categories in {[z.names[j] for j in factors]} vary within groups. Encode them as "
            "numbers, or use the default model."
        )
    encoder = Encoder(z.select(factors))
    shares = np.array([_means(c, groups) for c in encoder.transform(z.select(factors)).T]).T
    names = tuple(z.names[factors[k]] for k in encoder.source)
    rest = summary.select([j for j in range(z.shape[1]) if j not in factors])
    # Rounding would otherwise tell apart groups whose shares are equal.
    return rest.join(Table(shares.round(12), names, (None,) * len(names)))


def _courses(z: Table, groups: np.ndarray, first: np.ndarray) -> Table:
    """Describe groups whose means are alike by where they start and end, and how far they range."""
    encoder = Encoder(z)
    rows = encoder.transform(z)
    last = len(groups) - 1 - np.unique(groups[::-1], return_index=True)[1]
    spread = np.array([_means(column**2, groups) for column in rows.T]).T.round(12)
    names = tuple(z.names[j] for j in encoder.source) * 3
    return Table(np.hstack([rows[first], rows[last], spread]), names, (None,) * len(names))


def _means(column: np.ndarray, groups: np.ndarray) -> np.ndarray:
    counts = np.bincount(groups, ~np.isnan(column))
    return np.bincount(groups, np.nan_to_num(column)) / np.where(counts > 0, counts, np.nan)
