"""Users' tables and options, checked and turned into arrays."""

from ._checks import (
    check_aligned,
    check_choice,
    check_count,
    check_fraction,
    check_memory,
    complete_rows,
    indexed_input,
)
from ._encoding import Encoder
from ._groups import read_groupings, read_groups, read_one_grouping, time_columns
from ._reading import check_table, column_names, read_labels, read_numbers, read_table, read_vector
from ._table import Table, is_number, listed, take_rows
from ._weights import read_column, read_weights

__all__ = [
    "Encoder",
    "Table",
    "check_aligned",
    "check_choice",
    "check_count",
    "check_fraction",
    "check_memory",
    "check_table",
    "column_names",
    "complete_rows",
    "indexed_input",
    "is_number",
    "listed",
    "read_column",
    "read_groupings",
    "read_groups",
    "read_labels",
    "read_numbers",
    "read_one_grouping",
    "read_table",
    "read_vector",
    "read_weights",
    "take_rows",
    "time_columns",
]
