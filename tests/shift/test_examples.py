"""Each example reaches the conclusion that its text states."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture
def run():
    yield lambda name: runpy.run_path(str(EXAMPLES / name))
    plt.close("all")


@pytest.mark.parametrize("name", ["conditional_independence", "two_sample"])
def test_only_the_real_difference_is_found(run, name):
    null, alternative = run(f"plot_shift_{name}.py")["results"].values()
    assert alternative.pvalue < 0.05 < null.pvalue


def test_dormant(run):
    example = run("plot_shift_dormant.py")
    for results in (example["all_rows"], example["resampled"]):
        assert results[-1].pvalue < 0.01 < results[0].pvalue


def test_off_policy(run):
    example = run("plot_shift_off_policy.py")
    for name, truth in {
        "toss a coin": 1,
        "discount if loyal": 0.601,
        "discount if new": 1.399,
    }.items():
        low, high = example["means"][name].confidence_interval(0.999)
        assert low < truth < high
        assert (example["medians"][name].pvalue < 0.05) == (truth > 1)


def test_model_comparison(run):
    comparison = run("plot_shift_model_comparison.py")["comparison"]
    assert max(comparison.scores, key=comparison.unweighted_scores.get) == "plane in both"
    assert comparison.best_set == ["curve in the first"]


def test_open_bandit(run, data_file, capsys):
    example = run("real_data/open_bandit.py")
    example["evaluate"](example["read_logs"](data_file("open_bandit.csv.gz")))
    men, women = capsys.readouterr().out.split("women")
    assert "0.003189" in men and "A few rows carry" in women


def test_airfoil(run, data_file, capsys):
    example = run("real_data/airfoil.py")
    example["compare"](example["read_runs"](data_file("airfoil.csv")))
    assert capsys.readouterr().out.splitlines()[2].startswith("forest")
