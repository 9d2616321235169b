"""Every snippet in the manual runs, and so do the examples that the gallery leaves out."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if SNIPPET.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for snippet in SNIPPET.findall(page.read_text(encoding="utf-8")):
        exec(compile(snippet, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.fixture
def example(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_diabetes(example):
    given_the_rest = {
        name: float(p) for name, _, p, *_ in map(str.split, example("diabetes.py").splitlines()[1:])
    }
    assert given_the_rest["bmi"] < 0.001 and given_the_rest["age"] > 0.1


def test_bikeshare_from_the_raw_citi_bike_file(example, data_file, tmp_path):
    printed = example(
        "real_data/bikeshare.py", data_file("citibike_jc_2016.csv.gz"), "--plot", tmp_path / "a.png"
    )
    assert re.search(r"3\d,\d{3} weekday rides train the model, and [67],\d{3} are tested", printed)
    assert (tmp_path / "a.png").exists()


def test_bikeshare_reads_every_published_layout_alike(example, tmp_path):
    rng = np.random.default_rng(0)
    days, minutes = rng.integers(90, size=2000), rng.integers(480, 540, 2000)
    started = pd.Timestamp("2019-01-01") + pd.to_timedelta(1440 * days + minutes, "min")
    user, end = rng.choice(["Member", "Casual"], 2000), rng.choice([31001, 31002], 2000)
    seconds = (600 * np.exp(0.2 * (user == "Casual") + rng.normal(size=2000) / 5)).astype(int)
    ended = started + pd.to_timedelta(seconds, "s")
    layouts = {
        "Duration,Start date,Start station number,End station number,Member type": [
            seconds,
            started,
            31000,
            end,
            user,
        ],
        "started_at,ended_at,start_station_id,end_station_id,member_casual": [
            started,
            ended,
            31000.0,
            end,
            user,
        ],
        "tripduration,starttime,start station id,end station id,usertype": [
            seconds,
            started,
            31000,
            end,
            user,
        ],
    }
    printed, path = set(), tmp_path / "trips.csv"
    for header, columns in layouts.items():
        trips = pd.DataFrame(dict(zip(header.split(","), columns, strict=True)))
        trips.to_csv(path, index=False, encoding="utf-8-sig")
        printed.add(example("real_data/bikeshare.py", tmp_path))
    assert len(printed) == 1 and "CPT 0.0010" in printed.pop()
    trips.to_csv(path, index=False, date_format="%d/%m/%Y %H:%M")
    with pytest.raises(SystemExit, match=r"line 2 has .* --date-format"):
        example("real_data/bikeshare.py", path)
