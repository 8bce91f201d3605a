"""What every level's network takes and answers, per pixel.

Channel 0 is the logit of p + c (some nucleus), channel 1 the logit of p given that, and channels
2 and 3 the vote: the (y, x) step to the nucleus's centre. The rest are features for the next level.
"""

import torch
from torch import Tensor

SOME, ALL = 0, 1
VOTE = slice(2, 4)
VOTE_UNIT_UM = 4.0
CENTRE, SPREAD = 176, 64  # of the colours
# The membrane network answers in channel 0 alone: the logit of 1 - exp(-density / this).
MEMBRANE_UNIT_OD = 0.25


def standardise(rgb: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Values from 0 to 255 as network input. For bytes it is exact in half precision too."""
    return rgb.to(dtype, copy=True).sub_(CENTRE).mul_(1 / SPREAD)
