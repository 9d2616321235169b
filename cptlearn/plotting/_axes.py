"""What every display needs from matplotlib."""

from typing import Any


def get_axes(ax: Any = None, *, columns: int = 1, size: tuple[float, float] | None = None) -> Any:
    """Return `ax`, or new axes (an array of them if `columns` > 1) on a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    size = size or (1.2 + 4.2 * columns, 3.8)
    return plt.subplots(1, columns, figsize=size, layout="constrained")[1]


def literal(text: object) -> str:
    """Escape a user's label, so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")
