"""Write a benchmark's table where the manual includes it."""

import argparse
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "docs" / "tables"


def publish(name, header, rows):
    """Print each row as it is measured, then save the table as docs/tables/`name`.md."""
    lines = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    print("", *lines, sep="\n")
    for row in rows:
        lines.append("| " + " | ".join(map(_cell, row)) + " |")
        print(lines[-1], flush=True)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def scaled_runs(count, scale):
    return range(max(1, round(count * scale)))


def main(makers, description):
    """Make the tables that the command line names; each maker takes the fraction of its runs."""
    tables = {maker.__name__: maker for maker in makers}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--runs", type=float, default=1.0)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.runs)


def _cell(value):
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    return "" if np.isnan(value) else f"{value:.3f}"


def publish_parts(prefix, parts, description):
    """Make the named tables, from generators that yield a header and then rows."""

    def maker(part):
        def make(_):
            rows = part()
            publish(f"{prefix}_{part.__name__}", next(rows), rows)

        make.__name__ = part.__name__
        return make

    main(map(maker, parts), description)
