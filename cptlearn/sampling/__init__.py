"""Pairing schedules, the swap kernel and the distinct-tuple sampler."""

from ._distinct import sample_distinct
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

__all__ = [
    "StarSampler",
    "block_size",
    "block_sizes",
    "check_sampler_options",
    "encode_possible",
    "make_schedule",
    "match_law",
    "sample_distinct",
    "sample_permutations",
]
