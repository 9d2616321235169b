"""What other libraries, and users' own classes, ask of cptlearn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

import cptlearn as cpt

QUICK = {"n_resamples": 99, "random_state": 0}
A, B, C = np.random.default_rng(0).normal(size=(3, 150))


class ByPosition(RegressorMixin, BaseEstimator):
    """Keeps the names of its columns, and never looks at them again."""

    def fit(self, X, y):
        self.feature_names_in_ = np.array([name.replace(" ", "_") for name in X])
        return self

    def predict(self, X):
        return np.asarray(X) @ [0, 1, 2]


def test_a_frozen_model_gets_its_own_order():
    table, y = pd.DataFrame({"a": A, "b b": B, "c": C}), B + 2 * C
    options = {"statistic": cpt.HoldoutLoss(FrozenEstimator(ByPosition().fit(table, y))), **QUICK}
    z = table[["b b", "a"]]
    results = [
        cpt.conditional_permutation_test(table.c, y, z, **options),
        cpt.conditional_randomization_test(C, y, z, **options),
        cpt.ConditionalPermutationTest(feature="c", **options).fit(z.assign(c=C), y).result_,
    ]
    assert [result.statistic for result in results] == pytest.approx([0, 0, 0])
    with pytest.raises(ValueError, match="trained on the columns"):
        cpt.conditional_permutation_test(table.c, y, z.rename(columns={"a": "d"}), **options)


@pytest.mark.parametrize("selector", [cpt.ConditionalSelector, cpt.ConditionalEliminator])
def test_unlabelled_rows_are_routed_unasked(selector):
    X, statistics = np.c_[A, A + B], []
    for routing, more in [(False, 3 * X[::-1]), (True, 3 * X[::-1]), (True, None)]:
        with config_context(enable_metadata_routing=routing):
            pipeline = cpt.make_pipeline(StandardScaler(), selector(random_state=0))
            statistics.append(pipeline.fit(X, A + C, X_unlabelled=more)[-1].statistics_.tolist())
    assert statistics[0] == statistics[1] != statistics[2]


class Covariance(cpt.Statistic):
    def prepare(self, problem):
        y, mean = problem.y - problem.y.mean(), problem.law.mean[:, None]
        np.testing.assert_allclose(problem.residuals(problem.reference), problem.reference - mean)
        return cpt.Scorer(lambda copies: y @ (copies[0] - mean))


PAIR = np.arange(150) // 2


@pytest.mark.parametrize(
    "setting",
    [
        {"x": A},
        {"x": A > 0},
        {"x": A, "strata": PAIR % 4},
        {"x": A, "z": B, "groups": PAIR // 3},
        {"x": A[PAIR], "groups": PAIR},
        {"x": A[PAIR], "z": B, "groups": PAIR},
        {"x": A, "conditional": cpt.CustomLaw(lambda x, z: 0.1 * x * z, B)},
    ],
    ids=lambda setting: " ".join(setting),
)
def test_a_users_statistic_has_a_mean_for_every_row(setting):
    y = 3 * setting["x"] + C
    result = cpt.conditional_permutation_test(y=y, statistic=Covariance(), **setting, **QUICK)
    assert result.pvalue == 0.01


def test_causal_learn_reads_only_its_own_cached_values(tmp_path):
    make = pytest.importorskip("causallearn.utils.cit").CIT
    from cptlearn.interop.causallearn import CPT

    def cached(data, method, **options):
        test = make(data, method, cache_path=str(tmp_path / "p.json"), **options)
        pvalue, test.last_time_cache_saved = test(0, 1), 0
        test.save_to_local_cache()
        return pvalue

    x = np.r_[A, -A, 2 * A, -2 * A]
    data = np.c_[x, x**2]
    assert cached(data, "fisherz") > 0.9
    assert cached(data, CPT, n_resamples=99) == 0.01
    assert cached(data, CPT, n_resamples=49) == 0.02
    assert cached(data, "fisherz") > 0.9
    data[5:-5, 1] = C[np.arange(590) % 149]
    assert cached(data, CPT, n_resamples=99) == make(data, CPT, n_resamples=99)(0, 1) > 0.01


def test_missing_values_in_pc():
    pc = pytest.importorskip("causallearn.search.ConstraintBased.PC").pc
    from cptlearn.interop.causallearn import CPT

    data = np.c_[A, np.where(C > 1.5, np.nan, 2 * A**2 + B)]
    with pytest.raises(ValueError, match="Fisher's z"):
        pc(data, 0.01, CPT, mvpc=True, show_progress=False)
    assert pc(data, 0.01, CPT, nan_policy="omit", show_progress=False).G.get_num_edges() == 1


@pytest.fixture
def adapter():
    pytest.importorskip("tigramite")
    from cptlearn.interop.tigramite import TigramiteCPT

    return TigramiteCPT


def test_tigramite_options(adapter):
    def pvalue(y, **options):
        return adapter(**options).run_test_raw(A[:, None], y[:, None])[1]

    assert pvalue(A + B, sig_samples=49, recycle_residuals=True, significance="analytic") == 0.02
    assert pvalue(B, seed=5, verbosity=0) == pvalue(B, random_state=5) != pvalue(B)
    fixed = adapter(significance="fixed_thres")
    assert fixed.run_test_raw(A[:, None], (A + B)[:, None], alpha_or_thres=0.5)[2]
    with pytest.raises(ValueError, match="sig_blocklength"):
        adapter(sig_blocklength=5)


@pytest.mark.parametrize("search", ["run_pcmci", "run_pcmciplus"])
def test_pcmci_with_classes_and_a_chosen_level(adapter, search):
    from tigramite.data_processing import DataFrame
    from tigramite.pcmci import PCMCI

    classes = np.random.default_rng(1).integers(3, size=150)
    effect = np.roll(classes == 1, 1) * 2 + B  # It has no trend in the class's number.
    types = np.tile([1, 0], (150, 1))
    frame = DataFrame(np.c_[classes, effect], data_type=types)
    found = getattr(PCMCI(frame, adapter(sig_samples=1999)), search)(tau_max=1, pc_alpha=None)
    assert found["graph"][0, 1, 1] == "-->"
    correlation = np.corrcoef(np.roll(classes == 1, 1), effect)[0, 1]
    assert found["val_matrix"][0, 1, 1] == pytest.approx(correlation, abs=0.15)
    assert np.abs(found["val_matrix"]).max() <= 1


def test_the_criterion_prefers_the_true_parents(adapter):
    from tigramite.data_processing import DataFrame

    test = adapter()
    test.set_dataframe(DataFrame(np.c_[A, np.roll(A, 1) ** 2 + 0.5 * B, C]))
    true, *others = (
        test.get_model_selection_criterion(1, p, 1) for p in ([(0, -1)], [], [(2, -1)])
    )
    assert true < min(others) - 20
