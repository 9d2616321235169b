"""The samplers, and every compiled kernel."""

from ._binning import rank_bins
from ._distinct import sample_distinct
from ._kernel_sums import kernel_sums
from ._pairing import make_schedule
from ._permutations import (
    StarSampler,
    block_size,
    block_sizes,
    check_sampler_options,
    encode_possible,
    match_law,
    sample_permutations,
)
from ._row_sums import centred_sums
from ._stepwise import forward_selection

__all__ = [
    "StarSampler",
    "block_size",
    "block_sizes",
    "centred_sums",
    "check_sampler_options",
    "encode_possible",
    "forward_selection",
    "kernel_sums",
    "make_schedule",
    "match_law",
    "rank_bins",
    "sample_distinct",
    "sample_permutations",
]
