"""From checked tables to an experiment: find the law, the source of copies and the scorer."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._parallel import serial_blas
from .._random import stream
from .._tables import (
    Table,
    check_choice,
    check_count,
    check_memory,
    complete_rows,
    read_groups,
    read_labels,
)
from ..conditional import (
    CROSS_FITTED,
    KNOWN,
    AutoConditional,
    CrossFit,
    FittedLaw,
    check_conditional,
    class_codes,
    dependent_rows,
    law_from_own_rows,
)
from ..distributions import Distribution, Exchangeable
from ..learning import Design
from ..results import ALTERNATIVES, IndependenceResult
from ..sampling import StarSampler, check_sampler_options, encode_possible, match_law
from ..statistics import Outcome, Problem, Statistic, choose_statistic
from ._checks import check_outcome_left_out, is_linear_function, why_nothing_to_test
from ._experiment import Experiment
from ._sample import Sample
from ._serial import count_blocks
from ._tail import Tail
from ._units import Units, check_order_is_free, find_units, within_groups


@dataclass
class Options:
    """The options of one test, checked."""

    method: str
    conditional: Any
    statistic: Any
    n_resamples: int
    alternative: str
    nan_policy: str
    max_exceedances: int | None
    n_jobs: int | None
    verbose: int
    assume_sparse: bool
    n_sweeps: int | str = "auto"
    pairing: str = "auto"
    draft: bool = False  # See `Problem`.

    def __post_init__(self) -> None:
        if not isinstance(self.conditional, Distribution):
            self.conditional = check_conditional(self.conditional)
        self.statistic = choose_statistic(self.statistic)
        check_count(self.n_resamples, "n_resamples")
        check_memory(8 * self.n_resamples, "The null distribution", "Use fewer n_resamples.")
        check_choice(self.alternative, "alternative", ALTERNATIVES)
        check_choice(self.nan_policy, "nan_policy", ("raise", "omit"))
        if not isinstance(self.assume_sparse, bool | np.bool_):
            raise ValueError(f"assume_sparse must be True or False, not {self.assume_sparse!r}.")
        check_sampler_options(self.n_sweeps, self.pairing)
        if self.max_exceedances is not None:
            check_count(self.max_exceedances, "max_exceedances")


def model_seed(seed: int) -> int:
    """Derive the seed of the conditional model, which must suit scikit-learn too."""
    return int(stream(seed, 0).integers(2**31))


def check_classes(table: Table) -> None:
    """Refuse a column with more classes than a law or a statistic can hold."""
    for j, categories in enumerate(table.categories):
        if categories is not None:
            class_codes(table.select([j]).take(~np.isnan(table.values[:, j])))


def run_test(
    x: Table,
    y: Table,
    z: Table,
    options: Options,
    seed: int,
    *,
    groups: Any = None,
    strata: Any = None,
    fitted: CrossFit | None = None,
    positions: np.ndarray | None = None,
) -> IndependenceResult:
    """Run one whole test on aligned tables."""
    rows = complete_rows({"x": x.values, "y": y.values}, options.nan_policy)
    law = options.conditional
    law = match_law(law, len(x)) if isinstance(law, Distribution) else None
    groups, crossed = (None if codes is None else codes[rows] for codes in read_groups(groups))
    strata = None if strata is None else read_labels(strata, "strata")[rows]
    if not rows.all():
        x, y, z, law = x.take(rows), y.take(rows), z.take(rows), law and law.take(rows)
    check_count(len(x), "The number of complete rows", 2 if law or not z.shape[1] else 3)
    if not x.shape[1] or not y.shape[1]:
        raise ValueError("x and y must each have at least one column.")
    with serial_blas():
        design = Design(z, strata, options.assume_sparse)
        sample = Sample(x, Outcome(y, seed), design, groups, positions=positions, crossed=crossed)
        sample.n_omitted = len(rows) - len(x)
        check_outcome_left_out(y, sample.design)
        if law is not None:
            sample.law = FittedLaw(law, KNOWN, type(law).__name__)
        if law is None or groups is not None:
            sample.dependent = dependent_rows(z, x, groups)
        experiment = prepare(sample, options, seed, fitted)
        tail = experiment.tail
        experiment.run(options.n_resamples, options.n_jobs, options.verbose)
    result = experiment.result()
    return result if tail is None else tail.added_to(result, experiment.n_extreme)


def prepare(
    sample: Sample, options: Options, seed: int, fitted: CrossFit | None = None
) -> Experiment:
    """Do everything that comes before the first copy."""
    check_classes(sample.x)
    default_model = type(options.conditional) is AutoConditional
    reason = why_nothing_to_test(sample.x, sample.outcome.table, sample.design)
    names = sample.x.names
    if not reason and not isinstance(options.conditional, Distribution):
        sample = sample.without_unadjustable_rows()
        reason = (
            why_nothing_to_test(sample.x, sample.outcome.table, sample.design)
            if sample.notes
            else ""
        )
        if default_model and not reason:
            sample = sample.without_redundant_columns()
            fitted = fitted if sample.x.names == names else None
    x, statistic = sample.x, options.statistic
    summary = IndependenceResult(
        options.method,
        statistic.name,
        options.alternative,
        statistic=0.0,
        pvalue=1.0,
        feature=", ".join(map(str, names)),
        contrast=_contrast(x, sample.outcome.table),
        n_rows=len(x),
        n_omitted=sample.n_omitted,
        n_groups=None if sample.dependent is None else int(sample.dependent.max()) + 1,
    )
    if reason:
        return _nothing_to_test(summary, reason)
    if sample.crossed is not None and not statistic.counts_groups:
        raise ValueError(
            f"{statistic.name} cannot allow for two columns of groups. Use 'gcm', 'hsic' or 'dcor'."
        )
    units = find_units(x, sample.design, sample.dependent, options.conditional)
    if units.groups is not None and sample.groups is not None and not statistic.counts_groups:
        units = within_groups(units, options.method, statistic.name)
    found = _find_law(sample, units, options, seed, fitted)
    # Rows of one group are never known to be independent, nor to be in no particular order.
    assumed = units.groups is not None or units.within_groups or units.summarised
    assumed |= sample.crossed is not None
    exact = found.source == KNOWN and not assumed
    summary = replace(summary, law_source=found.source, model=found.model, exact=exact)
    unchecked = found.determined is None and found.source != KNOWN
    if found.determined or (unchecked and is_linear_function(units.x, units.design)):
        summary = replace(summary, determined_by=found.determined_by)
        inputs = f" (of {', '.join(map(str, found.determined_by))})" if found.determined_by else ""
        return _nothing_to_test(summary, f"x is a function of Z{inputs}")
    duplicated = sample.groups is None and sample.dependent is not None
    notes = [*sample.notes, *["Duplicated rows were counted as groups."] * duplicated]
    summary = replace(summary, message=" ".join(notes))
    return _assemble(summary, sample, units, found, options, seed)


def _contrast(*tables: Table) -> str:
    """Say which of two classes counts as the higher, in x and in y."""
    parts = []
    for table in tables:
        if table.shape[1] == 1 and table.categories[0] is not None:
            labels = table.categories[0][np.unique(table.values).astype(np.intp)]
            parts += [f"{labels[-1]} against {labels[0]}"] * (len(labels) == 2)
    return "; ".join(parts)


def _nothing_to_test(summary: IndependenceResult, reason: str) -> Experiment:
    return Experiment(replace(summary, message=f"Nothing is left to test: {reason}."))


def _find_law(
    sample: Sample, units: Units, options: Options, seed: int, fitted: CrossFit | None
) -> FittedLaw:
    design, found = units.design, sample.law
    if (found is None or found.source != KNOWN) and design.is_trivial():
        within = "all rows" if design.strata is None else "the rows of each stratum"
        return FittedLaw(Exchangeable(units.x, design.strata), KNOWN, f"none; {within} are alike")
    if fitted is not None:
        found = fitted.fitted_law(sample.design.table, sample.x)
        # Rows that were held out in fit need not respect the groups or strata of this test.
        structured = sample.dependent is not None or design.strata is not None
        found = None if found.source == CROSS_FITTED and structured else found
    # A single row's law knows nothing of the Z in the other rows of its group.
    if found is None or units.summarised:
        check_count(len(design), "The number of groups", 3)
        return law_from_own_rows(
            options.conditional, design, units.x, units.groups, model_seed(seed)
        )
    return (
        found if units.first_rows is None else found._replace(law=found.law.take(units.first_rows))
    )


def _assemble(
    summary: IndependenceResult,
    sample: Sample,
    units: Units,
    found: FittedLaw,
    options: Options,
    seed: int,
) -> Experiment:
    statistic: Statistic = options.statistic
    law = found.law
    rng, values = stream(seed, 1), encode_possible(law, units.x)
    movable = statistic.movable_rows(len(sample.x), sample.dependent, rng)
    source: Any = law
    followed = law  # By the copies.
    if options.method == "randomization" and not isinstance(law, Exchangeable):
        reference = law.draw(rng, 1)
        moments = law if hasattr(law, "mean") else law.with_moments(reference[..., 0])
    else:
        moments, strata = law.with_moments(values), units.design.strata
        if movable is not None:
            # A row in a stratum of its own never moves.
            alone = len(units.x) + np.arange(len(units.x)) + (0 if strata is None else strata.max())
            strata = np.where(units.from_rows(movable), 0 if strata is None else strata, alone)
        guide = moments if options.pairing == "auto" else None
        # A learned law's noise comes from the rounded x, so its density holds the rounding already.
        followed = law if summary.law_source == KNOWN else law.unrounded()
        source = StarSampler(
            values, followed, guide, n_sweeps=options.n_sweeps, strata=strata, rng=rng
        )
        reference, summary = source.hub[:, :, None], replace(summary, n_sweeps=source.n_sweeps)
    observed = values[:, :, None]
    if units.within_groups and sample.dependent is not None:
        residuals = moments.residuals(observed)[..., 0].T
        check_order_is_free(residuals, sample.outcome.targets, sample.dependent, statistic.name)
    if units.of_row is not None:
        law, moments = law.take(units.of_row), moments.take(units.of_row)
        observed, reference = observed[:, units.of_row], reference[:, units.of_row]
    if moments is not law and not hasattr(law, "mean") and hasattr(moments, "mean"):
        law = copy.copy(law)
        law.mean, law.std = moments.mean, moments.std
    problem = Problem(
        x=sample.x,
        outcome=sample.outcome,
        design=sample.design,
        law=law,
        moments=moments,
        observed=observed,
        reference=reference,
        movable=movable,
        positions=sample.positions,
        groups=sample.dependent,
        cross_fitted=summary.law_source == CROSS_FITTED,
        exact=summary.exact,
        seed=seed,
        draft=options.draft,
        crossed=sample.crossed,
        law_missed=found.missed,
    )
    if sample.groups is None and not isinstance(options.conditional, Distribution):
        summary = count_blocks(problem, statistic, summary)
    scorer = statistic.prepare(problem)
    if not scorer.signed and options.alternative == "less":
        raise ValueError(
            f"Here {statistic.name} has no sign, so alternative must be 'two-sided' or 'greater', "
            "which are then the same."
        )
    experiment = Experiment(summary, source, scorer, units.of_row, seed, options.max_exceedances)
    if scorer.sums is not None:
        experiment.tail = Tail(
            scorer.sums,
            source,
            followed,
            moments,
            values.copy(),
            units.design.strata,
            units.of_row,
            seed,
        )
    if options.draft and not law.is_discrete:
        left, whole = (
            v[..., 0].var(axis=1) for v in (problem.residuals(observed), moments.features(observed))
        )
        experiment.unexplained = float((left / (whole + 1e-300)).min())
    value = float(experiment.score(observed)[0])
    message = f"{summary.message} {scorer.note}".strip()
    experiment.summary = replace(
        summary,
        statistic=value,
        estimate=scorer.estimate,
        outcome_model=scorer.outcome_model,
        message=message,
        _slopes=scorer.slopes or {},
    )
    return experiment
