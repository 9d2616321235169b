"""Does a ride's duration depend on who rides, or when, given its route and time of day?

This is the analysis of Berrett, Wang, Barber and Samworth (2020), from an operator's raw trip
files: Capital Bikeshare (capitalbikeshare.com/system-data) or Citi Bike
(citibikenyc.com/system-data). One month is tested, and the others train the model.

    python examples/real_data/bikeshare.py FOLDER_OR_FILE... [--month 2011-10] [--plot out.png]
"""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cptlearn

# The operators' headers, in lower case and without spaces or underscores.
HEADERS = {
    "seconds": ["duration", "tripduration"],
    "started": ["startdate", "starttime", "startedat"],
    "ended": ["endedat"],
    "start": ["startstationnumber", "startstationid"],
    "end": ["endstationnumber", "endstationid"],
    "user": ["membertype", "usertype", "membercasual"],
}
ROLES = {header: role for role, headers in HEADERS.items() for header in headers}


def role(header):
    return ROLES.get("".join(filter(str.isalpha, header.lower())))


def convert(column, parse, advice):
    parsed = parse(column, errors="coerce")
    bad = column[parsed.isna() & column.notna()]
    if len(bad):
        raise ValueError(f"line {bad.index[0] + 2} has {bad.iloc[0]!r}, which is not {advice}")
    return parsed


def whole_or_decimal(column, errors):
    """Read numbers, but not 1.036: a spreadsheet may have written 1036 that way."""
    return pd.to_numeric(column.mask(column.str.fullmatch(r"\d{1,3}\.\d{3}", na=False)), errors)


def read_trips(path, date_format):
    trips = pd.read_csv(
        path, sep=None, engine="python", encoding="utf-8-sig", dtype=str, index_col=False
    )
    trips = trips[list(filter(role, trips.columns))].rename(columns=role)
    if trips.columns.has_duplicates:
        raise ValueError("two of its columns mean the same thing")
    needed = ["started", "start", "end", "user", "ended" if "ended" in trips else "seconds"]
    if missing := [HEADERS[name] for name in needed if name not in trips]:
        raise ValueError(f"its first line must be the operator's header, but lacks {missing[0]}")
    trips = trips.apply(lambda column: column.str.strip()).replace("", None)

    def times(column):
        advice = f"a time in the format {date_format}; pass the right one as --date-format"
        return convert(
            column, lambda c, errors: pd.to_datetime(c, errors, format=date_format), advice
        )

    trips["started"] = times(trips.started)
    if "ended" in trips:
        trips["seconds"] = (times(trips.pop("ended")) - trips.started).dt.total_seconds()
    else:
        advice = "a plain number of seconds, with no thousands separator"
        trips["seconds"] = convert(trips.seconds, whole_or_decimal, advice)
    for station in ("start", "end"):
        # Some files write station 31000 as 31000.0.
        trips[station] = trips[station].str.replace(r"\.0+$", "", regex=True)
    return trips.assign(user=trips.user.str.lower()).dropna(how="all")


def read_all(paths, date_format):
    files = [
        f for path in paths for f in (sorted(path.glob("*.csv*")) if path.is_dir() else [path])
    ]
    if not files:
        raise SystemExit(f"There is no .csv file in {paths[0]}.")
    parts = []
    for file in files:
        try:
            parts.append(read_trips(file, date_format))
        except (ValueError, OSError, csv.Error) as error:
            raise SystemExit(f"Cannot read {file}: {error}.") from error
    trips = pd.concat(parts, ignore_index=True)
    usable = trips.notna().all(axis=1) & (trips.seconds.between(0, np.inf, "neither"))
    print(
        f"{len(trips):,} rides, of which {(~usable).sum():,} lack a station, a user or a duration"
    )
    return trips[usable].sort_values(list(trips.columns.sort_values()), ignore_index=True)


def analyse(trips, month, min_weight):
    trips = trips[trips.started.dt.day_of_week < 5]
    time, months = trips.started.dt, trips.started.dt.strftime("%Y-%m")
    available = sorted(months.unique())
    if len(available) < 2 or month not in [None, *available]:
        raise SystemExit(f"One month is tested and another must train; the files have {available}.")
    tested = months == (month or available[len(available) // 2])
    Z = trips[["start", "end"]].astype("category").assign(minute=60 * time.hour + time.minute)
    x = np.log(trips.seconds)

    model = cptlearn.KernelGaussian(
        bandwidth=20, exact=["start", "end"], periods={"minute": 1440}, min_weight=min_weight
    )
    model.fit(Z[~tested], x[~tested])
    rows = Z.index[tested][model.supported(Z[tested])]
    print(f"{(~tested).sum():,} weekday rides train the model, and {len(rows):,} are tested")
    if len(rows) < 10:
        raise SystemExit("Too few rides have enough like them. Add months, or lower --min-weight.")
    options = {
        "conditional": model.predict_distribution(Z.loc[rows]),
        "statistic": "residual_correlation",
        "n_resamples": 1000,
        "random_state": 0,
    }
    outcomes = {"user type": trips.user, "date": time.day, "weekday": time.day_name()}
    results = {}
    for name, y in outcomes.items():
        results[name] = cpt = cptlearn.conditional_permutation_test(x[rows], y[rows], **options)
        crt = cptlearn.conditional_randomization_test(x[rows], y[rows], **options)
        print(
            f"{name:<10} statistic {cpt.statistic:.4f}  CPT {cpt.pvalue:.4f}  CRT {crt.pvalue:.4f}"
        )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="+", type=Path, help="trip files, or folders of only those")
    parser.add_argument("--month", help="the month to test, as 2011-10; by default the middle one")
    parser.add_argument("--date-format", default="ISO8601", help="for example %%m/%%d/%%Y %%H:%%M")
    parser.add_argument("--min-weight", type=float, default=20)
    parser.add_argument("--plot", type=Path, help="save the null distributions here")
    arguments = parser.parse_args()
    trips = read_all(arguments.paths, arguments.date_format)
    results = analyse(trips, arguments.month, arguments.min_weight)
    if arguments.plot:
        figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
        for (name, result), ax in zip(results.items(), axes, strict=True):
            result.plot(ax).ax_.set_title(f"{name}: p = {result.pvalue:.3f}")
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
