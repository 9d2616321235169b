"""One readable form for every result, in a terminal and in a notebook."""

from html import escape


class Report:
    """Mixin for objects that print as text. Dataclasses that use it set ``repr=False``."""

    def _text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        # The classes stop notebooks from typesetting what lies between two dollar signs.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(self._text())}</pre>'


def format_fields(title: str, fields: list[tuple[str, str]]) -> str:
    """Lay out a title over aligned name and value pairs."""
    width = max(len(name) for name, _ in fields)
    return "\n".join([title, *(f"  {name:<{width}}  {value}" for name, value in fields)])


def format_table(header: list[str], rows: list[list[str]]) -> str:
    """Lay out a table with its first column to the left and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in [header, *rows]
    )
