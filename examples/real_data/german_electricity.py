"""
How much does German electricity demand respond to price?
=========================================================

Demand raises the price, so least squares finds that dearer power sells better. Wind lowers the
price and can serve as an instrument, but wind and demand both persist for hours, which biases
ordinary IV. This script sets both beside conditional and nuisance IV.

Run it as ``python german_electricity.py FOLDER``. The folder holds ``german_electricity.csv.gz``,
with the columns utc_timestamp (ISO 8601), load_mw, wind_mw, solar_mw and price_eur_mwh (day-ahead).
The public originals are the hourly time series of Open Power System Data and ENTSO-E.

The estimates assume that wind reaches demand only through that hour's price. The day-ahead price
answers to forecasts of wind, and demand may shift between hours, so read them as an illustration.
"""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from cptlearn import IVRegression, TimeSeriesIV

COLUMNS = ["load_mw", "wind_mw", "solar_mw", "price_eur_mwh"]


def read_hours(path):
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
        table = table.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
        times = pd.to_datetime(table["utc_timestamp"], format="ISO8601", utc=True)
        hours = table[COLUMNS].apply(pd.to_numeric).set_index(times).sort_index()
    except (KeyError, ValueError, csv.Error) as error:
        raise SystemExit(
            f"{path} must start with a line that names utc_timestamp and {COLUMNS}, over ISO 8601 "
            f"times and plain numbers. Reading it gave {error!r}"
        ) from error
    if hours.load_mw.median() < 1000:  # Germany draws tens of thousands of megawatts.
        raise SystemExit(
            f"{path} has loads such as {hours.load_mw.median():g} MW, so its points seem to "
            "separate thousands. Save it with no thousands separator."
        )
    return hours.loc["2017-11":]


def estimate(hours):
    local = hours.index.tz_convert("Europe/Berlin")
    parts = ("hour", "day_of_week", "month", "year")
    given = hours[["solar_mw"]].assign(**{p: pd.Categorical(getattr(local, p)) for p in parts})
    price, wind = hours[["price_eur_mwh"]], hours.wind_mw
    series = {"effect_lag": 0, "nan_policy": "omit"}
    methods = {
        "least squares": (IVRegression(covariance="hac", nan_policy="omit"), price),
        "naive IV": (IVRegression(covariance="hac", nan_policy="omit"), wind),
        "CIV, past of wind": (TimeSeriesIV("civ", past="instruments", **series), wind),
        "CIV, every past": (TimeSeriesIV("civ", **series), wind),
        "NIV": (TimeSeriesIV("niv", **series), wind),
    }
    return {
        name: model.fit(price, hours.load_mw, instruments=instruments, given=given)
        for name, (model, instruments) in methods.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Estimate the price response of demand.")
    parser.add_argument("folder", type=Path)
    fits = estimate(read_hours(parser.parse_args().folder / "german_electricity.csv.gz"))
    print(fits["NIV"].summary(), end="\n\n")
    _, ax = plt.subplots(figsize=(6.5, 3), layout="constrained")
    for name, fit in fits.items():
        low, high = fit.conf_int()[0]
        print(f"{name:<18} {fit.coef_[0]:6.0f}  [{low:.0f}, {high:.0f}]")
        ax.plot([low, high], [name, name], color="C0")
        ax.plot(fit.coef_, [name], "o", color="C0")
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="change in demand, MW per EUR/MWh, with 95% interval", ylim=(4.5, -0.5))
    plt.show()
