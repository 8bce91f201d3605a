"""What every level's network takes and answers, per pixel.

Channel 0 is the logit of p + c (some nucleus), channel 1 the logit of p given that, and channels
2 and 3 the vote: the (y, x) step to the nucleus's centre. The rest are features for the next level.
"""

import torch
from torch import Tensor

SOME, ALL = 0, 1
VOTE = slice(2, 4)
VOTE_UNIT_UM = 4.0
# The membrane network answers in channel 0 alone: the logit of 1 - exp(-density / this).
MEMBRANE_UNIT_OD = 0.25


def standardise(rgb: Tensor) -> Tensor:
    """Values from 0 to 255 as network input."""
    return rgb.to(torch.float32, copy=True).sub_(176).mul_(1 / 64)
