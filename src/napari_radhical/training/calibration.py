"""Calibration for 8-bit inference: measures the range of each channel's activations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from napari_radhical.networks.card import Ranges
from napari_radhical.networks.dense import ConvUnit, DenseNetwork
from napari_radhical.networks.model import Network

_BATCHES, _HEADROOM = 12, 1.25


@torch.no_grad()
def activation_ranges(
    networks: Sequence[Network], run_batch: Callable[[], object]
) -> dict[int, Ranges]:
    """The ranges of every dense network that `run_batch` runs, by its index in `networks`.

    They are made wider than what was seen, as clipping costs far more accuracy than coarse steps.
    """
    seen: defaultdict[tuple[int, str], list[Tensor]] = defaultdict(list)

    def record(
        key: tuple[int, str], module: nn.Module, inputs: tuple[Tensor], output: Tensor
    ) -> None:
        values = output if isinstance(module, ConvUnit | nn.Conv2d) else inputs[0]
        seen[key].append(torch.stack([values.amin((0, 2, 3)), values.amax((0, 2, 3))]).float())

    dense = {n: network for n, network in enumerate(networks) if isinstance(network, DenseNetwork)}
    hooks = [
        module.register_forward_hook(partial(record, (number, name)))
        for number, network in dense.items()
        for name, module in network.named_modules()
        if isinstance(module, ConvUnit) or module in network.decoders
    ]
    for _ in range(_BATCHES):
        run_batch()
    for hook in hooks:
        hook.remove()
    ranges: dict[int, Ranges] = {}
    for (number, name), extremes in seen.items():
        lowest, highest = torch.stack(extremes).double().aminmax(dim=0)
        # A channel that was nearly silent on these batches may be active on other tissue.
        span = torch.stack([lowest[0], highest[1].clamp(min=highest[1].median() / 2)])
        low, high = (span * _HEADROOM).round(decimals=3).tolist()
        ranges.setdefault(number, {})[name] = tuple(low), tuple(high)
    return ranges
