"""Wherever a result or the manual says "exact", "bound" or "at most", it is so."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cptlearn as cpt
from cptlearn._tables import read_table
from cptlearn.conditional import CrossFit
from cptlearn.distributions import _location_scale
from cptlearn.results import monte_carlo_pvalue
from tests.checks import assert_rate_at_most

permute, redraw = cpt.conditional_permutation_test, cpt.conditional_randomization_test
NOISE = np.random.default_rng(0).gamma(4, size=2000)


def rejections(run, runs, alpha=0.1):
    return sum(run(np.random.default_rng(k), k).pvalue <= alpha for k in range(runs))


def test_a_rounded_law_has_the_probabilities_of_its_draws():
    support = np.array([0, 1, 3, 7.0])
    law = cpt.LocationScale([0.4, 2.5], [0.6, 2], NOISE, support=support)
    drawn = law.sample(40_000, 0)
    for value, spacing in zip(support, [1, 1.5, 3, 4], strict=True):
        mass = np.exp(law.log_density(value)) * spacing
        np.testing.assert_allclose((drawn == value).mean(axis=0), mass, atol=0.01)


@pytest.mark.parametrize("compiled", [True, False])
def test_permutations_under_a_rounded_law_match_enumeration(compiled, monkeypatch):
    if not compiled:
        monkeypatch.setattr(_location_scale, "_MOST_LOOKED_UP", 0)
    x = np.array([0.0, 2, 5])
    law = cpt.LocationScale([1.0, 2, 3], 1.5, NOISE, support=x)
    chances = (law.sample(100_000, 0)[:, :, None] == x).mean(axis=0)
    orders = np.array(list(itertools.permutations(range(3))))
    weights = chances[np.arange(3), orders].prod(axis=1)
    digits = np.array([100.0, 10, 1])
    null = permute(
        x,
        [0, 1, 2],
        conditional=law,
        statistic=lambda copy, *_: copy @ digits,
        n_sweeps=60,
        pairing="uniform",
        n_resamples=4000,
        random_state=0,
    ).null_distribution
    shares = (null[:, None] == x[orders] @ digits).mean(axis=0)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.025)


def test_a_known_joint_law_with_supports_is_not_permuted():
    law = cpt.Joint(np.zeros((50, 2)), np.eye(2), supports=[np.arange(-2.0, 3), None])
    x, y = law.sample(1, 0)[0], np.arange(50.0)
    assert redraw(x, y, conditional=law, n_resamples=9).exact
    with pytest.raises(ValueError, match="randomization test"):
        permute(x, y, conditional=law)


def crossover(rng):
    """Everyone starts on placebo; the arm decides the later visits' pill, x and y."""
    arm, person = rng.random(60) < 0.5, np.arange(240) // 4
    pill = np.where(np.arange(240) % 4 == 0, "placebo", np.where(arm[person], "red", "blue"))
    x = (3 * arm + rng.normal(size=60))[person]
    return x, 3 * arm[person] + rng.normal(size=240), pd.DataFrame({"pill": pill}), person


def test_a_groups_law_sees_all_of_its_rows(run):
    x, y, z, person = crossover(np.random.default_rng(0))
    result = run(x, y, z, groups=person, conditional=cpt.GaussianLinear(), statistic="correlation")
    assert result.pvalue > 0.01 and not result.exact
    by_name = make_pipeline(OneHotEncoder(sparse_output=False), cpt.GaussianLinear())
    with pytest.raises(ValueError, match=r"\['pill'\] vary within groups"):
        run(x, y, z, groups=person, conditional=by_name)


def test_a_model_fitted_elsewhere_does_not_judge_a_group_by_its_first_row():
    rng = np.random.default_rng(0)
    (x, _, z, _), (new_x, y, new_z, person) = crossover(rng), crossover(rng)
    tester = cpt.ConditionalPermutationTest(
        cpt.GaussianLinear(), feature="x", statistic="correlation", n_resamples=199, random_state=0
    )
    assert tester.fit(z.assign(x=x)).test(new_z.assign(x=new_x), y, groups=person).pvalue > 0.01


def test_groups_with_equal_means_are_alike_only_if_their_rows_are():
    rng, person, visit = np.random.default_rng(0), np.arange(300) // 3, np.arange(300) % 3 - 1
    rising = rng.choice([-1, 1], 100)
    x, y = (2 * rising + rng.normal(size=100))[person], rising[person] + rng.normal(size=300)
    options = {"groups": person, "statistic": "correlation", "n_resamples": 199, "random_state": 0}
    result = permute(x, y, visit * rising[person], **options)
    assert result.pvalue > 0.01 and not result.exact
    assert permute(x, y, visit, **options).exact


def test_a_known_law_of_groups_is_one_for_each_group():
    person = np.arange(60) // 3
    x, y = np.sin(person), np.cos(np.arange(60))
    assert permute(x, y, groups=person, conditional=cpt.Gaussian(person / 20, 1)).exact
    with pytest.raises(ValueError, match="differs between the rows of a group"):
        permute(x, y, groups=person, conditional=cpt.Gaussian(y, 1))


@pytest.mark.parametrize("listed_by", ["group", "time"])
def test_rows_trade_places_in_a_group_only_if_their_order_is_free(listed_by):
    rng, shape = np.random.default_rng(0), (30, 12)
    order = "C" if listed_by == "group" else "F"
    group, noise = np.indices(shape)[0].ravel(order), rng.normal(size=360)
    x, y = (rng.normal(size=shape).cumsum(axis=1).ravel(order) for _ in range(2))
    with pytest.raises(ValueError, match="neighbouring rows"):
        permute(x, y, groups=group, statistic="correlation")
    assert not permute(noise, y, groups=group, statistic="correlation", n_resamples=9).exact


@pytest.mark.parametrize("swap", [False, True])
def test_the_bound_sees_a_rare_region_of_either_law(swap):
    laws = [cpt.Categorical([[0.5, 0.5, 0]] * 400), cpt.NegativeBinomial(1)]
    assert cpt.excess_error_bound(*laws[:: 1 - 2 * swap]) == pytest.approx(1)
    noise = stats.norm.ppf(np.linspace(1e-5, 1 - 1e-5, 100_000))
    noise[::500] = 12
    laws = [cpt.Gaussian(np.zeros(500), 1), cpt.LocationScale(noise.mean(), noise.std(), noise)]
    # One row beyond 8 gives the second law away.
    assert cpt.excess_error_bound(*laws[:: 1 - 2 * swap]) >= 1 - (1 - 1 / 500) ** 500


@pytest.mark.parametrize("gap", [0, 0.01, 0.1, 0.5])
def test_the_simulated_bound_lies_just_above_the_distance(gap):
    counts = np.arange(200)  # The sum of Poisson counts is sufficient.
    distance = np.abs(stats.poisson.pmf(counts, 40) - stats.poisson.pmf(counts, 40 + 20 * gap))
    bound = cpt.excess_error_bound(cpt.NegativeBinomial([2] * 20), cpt.NegativeBinomial(2 + gap))
    assert distance.sum() / 2 <= bound <= 1.35 * distance.sum() / 2


def test_the_bound_tells_a_rounded_law_from_a_smooth_one():
    rounded = cpt.LocationScale([5.0], 2, NOISE, support=np.arange(0, 20, 0.5))
    assert cpt.excess_error_bound(rounded, cpt.LocationScale(5, 2, NOISE)) == 1
    assert cpt.excess_error_bound(rounded, rounded) == 0


def test_the_bound_refuses_a_density_without_its_constant():
    class Unnormalised(cpt.Gaussian):
        def log_density(self, x):
            return super().log_density(x) + 0.3

    with pytest.raises(ValueError, match="normalising"):
        cpt.excess_error_bound(Unnormalised([0] * 5, 1), cpt.LocationScale(0, 1, NOISE))


@pytest.mark.parametrize("levels", [2, 6, 15])
def test_discrete_rows_are_held_out_only_if_fit_saw_them(levels):
    rng = np.random.default_rng(0)
    z, x = read_table(rng.integers(levels, size=(1200, 2))), read_table(rng.random(1200) < 0.4)
    seen, fresh = np.arange(600), np.arange(600, 1200)
    model = cpt.CategoricalClassifier(KNeighborsClassifier(20))
    fit = CrossFit(model, z.take(seen), x.take(seen))
    found = fit.fitted_law(z.take(fresh), x.take(fresh))
    assert found.source == "fitted elsewhere"
    plain = fit.estimator.predict_distribution(z.take(fresh))
    np.testing.assert_array_equal(found.law.probabilities, plain.probabilities)
    parts = [seen, rng.permutation(seen), seen[100:200], np.arange(1200)]
    for rows in parts + [rng.permutation(seen)[:400]] * (levels > 2):
        assert fit.fitted_law(z.take(rows), x.take(rows)).source == "cross-fitted"


def test_every_row_is_tested_or_counted_as_omitted(run, data):
    x, y, _, z = data
    z.loc[:49, "a"], y[190:] = np.nan, np.nan
    result = run(x, y, z, nan_policy="omit")
    assert result.n_rows + result.n_omitted == 200 and result.n_omitted >= 10


def test_one_seed_may_draw_x_and_its_copies():
    firsts = []

    class Spy(cpt.Gaussian):
        def draw(self, rng, size):
            firsts.append(rng.random())
            return super().draw(rng, size)

        def pairing_keys(self, rng, n_sweeps):
            firsts.append(rng.random())
            return super().pairing_keys(rng, n_sweeps)

    law = Spy(np.zeros(6), 1)
    x = law.sample(1, random_state=0)[0]
    cpt.sample_permutations(x, law, 5, random_state=0)
    redraw(x, np.arange(6), conditional=law, n_resamples=5, random_state=0)
    assert len(set(firsts)) == len(firsts) >= 4


def test_scores_can_pass_benjamini_yekutieli():
    X = np.random.default_rng(0).normal(size=(150, 25))
    tester = cpt.ConditionalPermutationTest(cpt.GaussianLinear(), statistic=cpt.GCM("linear"))
    _, pvalues = cpt.conditional_scores(
        X, 3 * X[:, 0] + np.sin(np.arange(150)), tester=tester, random_state=0
    )
    assert stats.false_discovery_control(pvalues, method="by")[0] <= 0.01


def test_too_many_classes_are_refused_before_any_fit(run):
    labels, numbers = np.array([f"k{k % 201}" for k in range(1005)]), np.sin(np.arange(1005))
    for x, y in [(labels, numbers), (numbers, labels)]:
        with pytest.raises(ValueError, match="201 classes, and the limit is 200"):
            run(x, y)
    with pytest.raises(ValueError, match="201 classes"):
        cpt.ConditionalSelector().fit(pd.DataFrame({"a": numbers, "b": labels}), numbers**2)


@pytest.mark.parametrize("open_ended", [False, True])
def test_stopping_early_keeps_the_level(open_ended):
    """Copies exceed with a chance that is uniform; an open-ended run stops where it looks best."""
    rng, pvalues = np.random.default_rng(0), []
    for counts in (rng.random((4000, 99)) < rng.random((4000, 1))).cumsum(axis=1):
        end = min(np.searchsorted(counts, 3), 98)
        stops = range(end + 1) if open_ended else [end]
        pvalues.append(min(monte_carlo_pvalue(counts[k], k + 1, 3, open_ended) for k in stops))
    for alpha in (0.02, 0.05, 0.3):
        assert_rate_at_most(np.count_nonzero(np.array(pvalues) <= alpha), 4000, alpha)


def known_law(name, z):
    shares = np.c_[z > 1, np.ones(len(z)), z < 3] * np.exp(np.outer(z, [0.5, 0, -0.5]))
    return {
        "normal": lambda: cpt.Gaussian(z, 0.2 + z / 4),
        "zeros": lambda: cpt.Categorical(shares / shares.sum(axis=1, keepdims=True)),
        "counts": lambda: cpt.NegativeBinomial(np.exp(z), 0.1 * (z > 2)),
        "skewed": lambda: cpt.LocationScale(z, 0.3, NOISE),
        "rounded": lambda: cpt.LocationScale(z, 0.25, NOISE, support=[0, 1, 2.5, 4]),
        "joint": lambda: cpt.Joint(np.c_[z, -z], [[0.3, 0.1], [0.1, 0.3]]),
    }[name]()


@pytest.mark.slow
@pytest.mark.parametrize("test", [permute, redraw])
@pytest.mark.parametrize("name", ["normal", "zeros", "counts", "skewed", "rounded", "joint"])
@pytest.mark.parametrize("statistic", ["correlation", "hsic", cpt.HoldoutLoss(Ridge())], ids=str)
def test_a_known_law_is_exact(test, name, statistic):
    z = np.linspace(0, 4, 80)
    law = known_law(name, z)

    def run(rng, seed):
        x, y = law.sample(1, seed)[0], np.cos(6 * z) - z + 0.1 * rng.normal(size=80)
        result = test(x, y, conditional=law, statistic=statistic, n_resamples=19, random_state=seed)
        assert result.exact
        return result

    assert_rate_at_most(rejections(run, 150), 150, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["correlation", "gcm"])
@pytest.mark.parametrize("size", [1, 3])
def test_strata_and_whole_groups_are_exact(statistic, size):
    unit = np.arange(24 * size) // size

    def run(rng, seed):
        x, y = rng.lognormal(np.arange(24) // 4, size=(2, 24))[:, unit]
        result = permute(
            x,
            y,
            unit // 4,
            groups=unit,
            strata=unit // 4,
            statistic=statistic,
            n_resamples=19,
            random_state=seed,
        )
        assert result.exact
        return result

    assert_rate_at_most(rejections(run, 400), 400, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("test", [permute, redraw])
def test_a_wrong_law_exceeds_the_level_by_at_most_the_bound(test):
    y = np.linspace(-1, 1, 60)
    true, assumed = cpt.NegativeBinomial(3 + 0.15 * y), cpt.NegativeBinomial(3)
    options = {"conditional": assumed, "statistic": "correlation", "alternative": "greater"}

    def run(rng, seed):
        return test(true.sample(1, rng)[0], y, n_resamples=19, random_state=seed, **options)

    assert_rate_at_most(rejections(run, 600), 600, 0.1 + cpt.excess_error_bound(true, assumed))
