"""The three conditions for conditional IV, checked on a causal graph."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..results import Report, format_fields

if TYPE_CHECKING:
    from networkx import DiGraph

Nodes = Hashable | Iterable[Hashable]
# Above rounding, and below the correlation that a long path of random coefficients leaves.
_TOLERANCE = 1e-11


@dataclass(frozen=True, repr=False)
class CIVConditions(Report):
    """What `civ_conditions` found. It is true when all three conditions hold.

    Attributes
    ----------
    separated : bool
        Whether `given` d-separates the instruments from y once the edges from X to y are cut.
    no_descendants : bool
        Whether `given` is free of descendants of X and y.
    relevant : bool
        Whether cov(X, instruments | given) has full rank, for all but exceptional coefficients.

    Examples
    --------
    >>> CIVConditions(separated=True, no_descendants=True, relevant=False).valid
    False
    """

    separated: bool
    no_descendants: bool
    relevant: bool

    @property
    def valid(self) -> bool:
        """Whether all three conditions hold."""
        return self.separated and self.no_descendants and self.relevant

    def __bool__(self) -> bool:
        return self.valid

    def _text(self) -> str:
        conditions = {
            "instruments are d-separated from y, but for X -> y": self.separated,
            "nothing given descends from X or y": self.no_descendants,
            "instruments move every regressor separately": self.relevant,
        }
        fields = [("holds" if met else "FAILS", text) for text, met in conditions.items()]
        return format_fields(f"Conditional IV is {'valid' if self else 'not valid'}", fields)


def civ_conditions(
    graph: "DiGraph | Iterable[tuple[Hashable, Hashable]]",
    X: Nodes,
    y: Hashable,
    *,
    instruments: Nodes,
    given: Nodes = None,
    nuisance: Nodes = None,
) -> CIVConditions:
    """Check on a causal graph whether instruments identify the direct effect of X on y.

    Needs networkx, which ``pip install cptlearn[graph]`` brings.

    Parameters
    ----------
    graph : networkx.DiGraph or list of (cause, effect) pairs
        The acyclic graph of a linear model, hidden variables included. For time series, unroll it
        over a few more steps than the lags used.
    X, instruments, given, nuisance : node or list of nodes
        As in `IVRegression.fit`. Nuisance regressors count as part of X.
    y : node

    Returns
    -------
    CIVConditions

    Examples
    --------
    >>> edges = [("B", "I"), ("B", "Y"), ("I", "X"), ("X", "Y"), ("H", "X"), ("H", "Y")]
    >>> civ_conditions(edges, "X", "Y", instruments="I").separated
    False
    >>> civ_conditions(edges, "X", "Y", instruments="I", given="B").valid
    True
    """
    try:
        import networkx as nx
    except ImportError as error:
        raise ImportError("Graph checks need networkx: pip install networkx") from error

    if isinstance(graph, nx.Graph) and not graph.is_directed():
        raise ValueError("graph must be directed.")
    graph = nx.DiGraph(graph)
    if not nx.is_directed_acyclic_graph(graph):
        raise ValueError(f"graph must be acyclic, but has the cycle {nx.find_cycle(graph)}.")
    causes = _nodes(graph, X, "X") + _nodes(graph, nuisance, "nuisance")
    outcome = _nodes(graph, y, "y")
    instruments, given = _nodes(graph, instruments, "instruments"), _nodes(graph, given, "given")
    if not causes or not instruments or len(outcome) != 1:
        raise ValueError("X and instruments each need at least one node, and y exactly one.")
    named = causes + outcome + instruments + given
    if repeated := [node for node in named if named.count(node) > 1]:
        raise ValueError(f"Node {repeated[0]!r} is named twice; each node can have one role.")

    descendants = set().union(*(nx.descendants(graph, node) for node in causes + outcome))
    rank = _generic_rank(graph, list(nx.topological_sort(graph)), causes, instruments, given)
    graph.remove_edges_from((cause, outcome[0]) for cause in causes)
    return CIVConditions(
        separated=nx.is_d_separator(graph, set(instruments), set(outcome), set(given)),
        no_descendants=descendants.isdisjoint(given),
        relevant=rank == len(causes),
    )


def _nodes(graph: "DiGraph", nodes: Nodes, argument: str) -> list:
    if nodes is None:
        return []
    several = isinstance(nodes, Iterable) and not (nodes in graph or np.isscalar(nodes))
    found = list(nodes) if several else [nodes]  # type: ignore[arg-type]
    for node in found:
        if node not in graph:
            raise ValueError(
                f"{argument} names {node!r}, which is not in the graph. Its first nodes are "
                f"{list(graph)[:30]}."
            )
    return found


def _generic_rank(
    graph: "DiGraph", order: list, causes: list, instruments: list, given: list
) -> int:
    """Give the rank of cov(X, instruments | given) at arbitrary coefficients, the largest."""
    rng = np.random.default_rng(0)
    loadings: dict[Hashable, np.ndarray] = {}
    for j, node in enumerate(order):
        loading = np.zeros(len(order))
        for parent in graph.predecessors(node):
            loading += rng.choice([-1, 1]) * rng.uniform(1, 3) * loadings[parent]
        loading[j] = 1
        loadings[node] = loading / np.linalg.norm(loading)

    def residual_basis(nodes: list) -> np.ndarray:
        return np.linalg.qr(np.array([loadings[n] for n in given + nodes]).T)[0][:, len(given) :]

    correlations = residual_basis(causes).T @ residual_basis(instruments)
    return int(np.linalg.matrix_rank(correlations, tol=_TOLERANCE))
