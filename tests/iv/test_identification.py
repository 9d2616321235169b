"""Identifiability of a VAR, the conditions on a graph, and the simulator."""

import sys

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

from benchmarks.validity_iv import transition
from cptlearn.datasets import make_instrumental_var
from cptlearn.iv import civ_conditions, var_identifiability


def system(drive, dynamics):
    matrix = linalg.block_diag(0.5, dynamics)
    matrix[1:-1, 0] = drive
    return matrix


@pytest.mark.parametrize(
    ("drive", "dynamics", "repeated", "unreached"),
    [
        ([1, 1], [[-0.6, 0, 0], [0, -0.5, 0], [1, 1, 0.2]], [], []),
        ([1, 2], [[-0.6, 0, 0], [0, -0.6, 0], [1, 1, 0.2]], [-0.6], []),
        ([1, 0], [[-0.6, 0, 0], [0, 0.3, 0], [1, 1, 0.2]], [], [0.3]),
        ([0, 1], [[0.4, 1, 0], [0, 0.4, 0], [1, 0, 0.4]], [], []),  # one Jordan block
        ([1, 0], [[0.4, 1, 0], [0, 0.4, 0], [1, 0, 0.4]], [], [0.4]),
        ([1], [[0.4, 0], [0, 0.2]], [], [0.2]),  # no effect
        ([0], [[0.4, 0], [1, 0.2]], [], [0.2, 0.4]),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_which_condition_fails(drive, dynamics, repeated, unreached, unit):
    units = np.ones(len(dynamics) + 1)
    units[1] = unit
    found = var_identifiability(system(drive, dynamics) * units[:, None] / units, n_hidden=0)
    assert found.niv == (not repeated and not unreached)
    assert_allclose(found.repeated_eigenvalues, repeated)
    assert_allclose(found.unreached_eigenvalues, unreached)


def test_the_verdict_is_the_rank_of_the_true_covariance():
    verdicts = set()
    for run in range(150):
        rng = np.random.default_rng(run)
        dynamics = np.tril(rng.choice([0, 0.3, -0.5], (3, 3)))
        matrix = system(rng.choice([0, 1, 1, 2], 2), dynamics)
        stationary = linalg.solve_discrete_lyapunov(matrix, np.eye(4))
        lagged = [(np.linalg.matrix_power(matrix, lag) @ stationary)[1:, 0] for lag in (1, 2, 3)]
        found = var_identifiability(matrix, n_hidden=0)
        assert found.rank == np.linalg.matrix_rank(lagged, tol=1e-9)
        assert found.niv == (not found.repeated_eigenvalues + found.unreached_eigenvalues)
        verdicts.add(found.niv)
    assert verdicts == {True, False}


def test_bad_transitions():
    for matrix, message in [
        (transition().T, "not an instrumental VAR"),
        (3 * transition(), "not stable"),
        (np.eye(3), "must be square"),
        (transition() * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            var_identifiability(matrix)


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ({"instruments": ("I", -2)}, (False, True, True)),
        ({"instruments": ("I", -2), "given": ("I", -3)}, (True, True, True)),
        (
            {"instruments": ("I", -2), "given": [("I", -3), ("X", -2), ("Y", -1)]},
            (True, True, True),
        ),
        ({"instruments": ("I", -2), "given": ("Y", -1)}, (False, True, True)),
        ({"instruments": ("I", -2), "given": [("I", -3), ("X", 0)]}, (False, False, True)),
        ({"instruments": ("I", -1), "given": ("I", -2)}, (True, True, False)),
        ({"instruments": [("I", -2), ("I", -3)], "nuisance": ("Y", -1)}, (True, True, True)),
        ({"instruments": ("I", -2), "nuisance": ("Y", -1)}, (True, True, False)),
    ],
)
def test_conditions_on_the_unrolled_var(roles, expected):
    links = ["II", "HH", "XX", "YY", "IX", "XY", "HX", "HY"]
    graph = nx.DiGraph(((a, t - 1), (b, t)) for a, b in links for t in range(-7, 1))
    found = civ_conditions(graph, ("X", -1), ("Y", 0), **roles)
    assert (found.separated, found.no_descendants, found.relevant) == expected
    assert bool(found) == all(expected) == ("FAILS" not in repr(found))
    assert graph.number_of_edges() == 64


def test_two_instruments_through_one_bottleneck_are_too_few():
    edges = ["AM", "BM", "MP", "MQ", "PY", "QY"]
    assert not civ_conditions(list(map(tuple, edges)), ["P", "Q"], "Y", instruments=["A", "B"])
    assert civ_conditions(list(map(tuple, [*edges, "BQ"])), ["P", "Q"], "Y", instruments=["A", "B"])


def test_bad_graphs(monkeypatch):
    chain = [("I", "X"), ("X", "Y")]
    for graph, given, message in [
        ([*chain, ("Y", "I")], None, "cycle"),
        (nx.Graph(chain), None, "directed"),
        (chain, "B", "not in the graph"),
        (chain, "X", "twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            civ_conditions(graph, "X", "Y", instruments="I", given=given)
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(ImportError, match="pip install networkx"):
        civ_conditions(chain, "X", "Y", instruments="I")


def states(data):
    return np.column_stack([data.instruments, data.hidden, data.X, data.y])


def test_the_simulator_follows_its_recursion():
    matrices, noise = np.array([transition(), 0.2 * np.eye(4)]), [1, 2, 0.5, 0]
    found = states(make_instrumental_var(20_000, transition=matrices, noise=noise, random_state=0))
    innovations = found[2:] - found[1:-1] @ matrices[0].T - found[:-2] @ matrices[1].T
    assert_allclose(innovations.std(axis=0), noise, rtol=0.02, atol=1e-12)
    assert np.abs(innovations[1:].T @ found[2:-1]).max() / 20_000 < 0.5


def test_the_simulator_starts_in_the_stationary_law():
    first = [
        states(make_instrumental_var(1, transition=transition(), random_state=run))[0]
        for run in range(500)
    ]
    expected = linalg.solve_discrete_lyapunov(transition(), np.eye(4)).diagonal()
    assert_allclose(np.var(first, axis=0), expected, rtol=0.25)


@pytest.mark.parametrize(("k", "d", "h"), [(1, 1, 1), (3, 2, 1), (2, 4, 0), (12, 9, 3)])
def test_drawn_matrices_are_stable_instrumental_and_seeded(k, d, h):
    sizes = {"n_instruments": k, "n_features": d, "n_hidden": h}
    data = make_instrumental_var(50, **sizes, random_state=3)
    assert np.abs(np.linalg.eigvals(data.transition)).max() <= 0.9 + 1e-12
    assert var_identifiability(data.transition, n_instruments=k, n_hidden=h).niv
    assert_array_equal(data.coef, data.transition[-1, k + h : -1])
    assert_array_equal(states(data), states(make_instrumental_var(50, **sizes, random_state=3)))


def test_the_simulator_refuses_bad_requests():
    for options, message in [
        ({"transition": np.eye(4)}, "stable"),
        ({"transition": np.eye(3)}, "4 by 4"),
        ({"noise": -1}, "noise"),
        ({"n_samples": 10**12}, "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_instrumental_var(**options)
