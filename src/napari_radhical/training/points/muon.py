"""Muon (Jordan et al., 2024), under which a small network learns in fewer steps than under Adam.

torch's own takes no convolutions, and works in bfloat16, which most CPUs are slow at.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.92
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAM_STEP_RMS = 0.2  # Steps are made as large as Adam's, so that one rate serves both.


class Muon:
    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        self._momenta = {weight: torch.zeros_like(weight) for weight in weights}
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, momentum in self._momenta.items():
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            change = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            weight.mul_(1 - rate * self._weight_decay)
            weight.sub_(
                change.view_as(weight), alpha=rate * _ADAM_STEP_RMS * max(change.shape) ** 0.5
            )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1, by Newton–Schulz iteration."""
    first, third, fifth = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix
