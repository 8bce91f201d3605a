"""Running a training step from a CUDA graph."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor


def _best_kernels() -> AbstractContextManager[None]:
    return torch.backends.cudnn.flags(enabled=True, benchmark=True)


class Replayed:
    """Calls a training step normally a few times, then records it as a CUDA graph and replays it.

    A step is a thousand tiny kernels, and a graph launches them all with one call.
    """

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self._step, self._warm_ups_left = step, 3
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Tensor:
        if self._warm_ups_left:
            self._warm_ups_left -= 1
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()), _best_kernels():  # type: ignore[no-untyped-call]
                self._loss = self._step()
            torch.cuda.synchronize()
            return self._loss
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with _best_kernels(), torch.cuda.graph(self._graph):
                self._loss = self._step()
        self._graph.replay()
        return self._loss
