import numpy as np
import pytest

from benchmarks import real_data


def test_pc_finds_a_nonlinear_fork_that_fisher_z_gets_wrong():
    pc = pytest.importorskip("causallearn.search.ConstraintBased.PC").pc
    from cptlearn.interop.causallearn import CPT

    a, u, v = np.random.default_rng(0).normal(size=(3, 400))
    data = np.column_stack([a, a**2 + u, a**2 + v])
    edges = {
        test: {
            tuple(edge)
            for edge in np.argwhere(np.triu(pc(data, 0.01, test, show_progress=False).G.graph))
        }
        for test in (CPT, "fisherz")
    }
    assert edges[CPT] == {(0, 1), (0, 2)} and (1, 2) in edges["fisherz"]


def test_pc_on_sachs(data_file):
    pytest.importorskip("causallearn")
    from cptlearn.interop.causallearn import CPT

    data_file("sachs.csv")
    reference, other = real_data.sachs_edges(CPT)
    assert reference >= 8 and other <= 1


def test_pcmci_finds_the_links_of_an_autoregression():
    pcmci = pytest.importorskip("tigramite.pcmci")
    from tigramite.data_processing import DataFrame

    from cptlearn.interop.tigramite import TigramiteCPT

    series = np.random.default_rng(0).normal(size=(500, 3))
    for t in range(1, 500):
        series[t] += 0.5 * series[t - 1] + [0, 0.5 * series[t - 1, 0], -0.5 * series[t - 1, 1]]
    found = pcmci.PCMCI(DataFrame(series), TigramiteCPT()).run_pcmci(
        tau_min=1, tau_max=2, pc_alpha=0.05
    )
    links = {tuple(link) for link in np.argwhere(found["p_matrix"] <= 0.001)}
    assert links == {(0, 0, 1), (1, 1, 1), (2, 2, 1), (0, 1, 1), (1, 2, 1)}
    assert found["val_matrix"][0, 1, 1] > 0 > found["val_matrix"][1, 2, 1]
