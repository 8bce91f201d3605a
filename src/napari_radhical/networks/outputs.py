"""The input scaling and the output channels that every level's network shares.

For each pixel, channel `SOME` is the logit that at least part of it is nucleus (the paper's p + c).
Channel `ALL` is the logit that all of it is, given that part is. Channels `VOTE` are the (y, x)
step to the nucleus's centre, in `VOTE_UNIT_UM`. The rest are features for the next level.
"""

import torch
from torch import Tensor

SOME, ALL = 0, 1
VOTE = slice(2, 4)
VOTE_UNIT_UM = 4.0
CENTRE, SPREAD = 176, 64  # A colour value v enters a network as (v - CENTRE) / SPREAD.
# The membrane network has one output, in channel 0: the logit of 1 - exp(-DAB density / this).
MEMBRANE_UNIT_OD = 0.25


def standardise(rgb: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Scale colours of 0 to 255 to network input. For bytes it is exact in half precision too."""
    return rgb.to(dtype, copy=True).sub_(CENTRE).mul_(1 / SPREAD)
