"""From a network in training to one that is ready for slides, and back."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_radhical.networks.dense import ConvUnit
from napari_radhical.networks.point_network import PointNetwork
from napari_radhical.training.points.batches import Batch

_HEADROOM = 1.1


def _units(network: PointNetwork) -> list[ConvUnit]:
    return [unit for unit in network.trunk if isinstance(unit, ConvUnit)]


@torch.no_grad()
def add_batch_norms(network: PointNetwork, batch: Batch | None = None) -> None:
    """Given a batch, each starts by undoing itself, which keeps what a trained network knows."""

    def undo(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.copy_(mean)
        norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)

    for unit in _units(network):
        unit.norm = nn.BatchNorm2d(unit.conv.out_channels, device=unit.conv.weight.device)
    if batch is not None:
        hooks = [unit.norm.register_forward_pre_hook(undo) for unit in _units(network)]
        network.eval()(batch.rgb, batch.points)
        for hook in hooks:
            hook.remove()


def fold_batch_norms(network: PointNetwork) -> None:
    for unit in _units(network):
        assert isinstance(unit.norm, nn.BatchNorm2d)
        unit.conv, unit.norm = fuse_conv_bn_eval(unit.conv.eval(), unit.norm.eval()), nn.Identity()


@torch.no_grad()
def activation_highs(
    network: PointNetwork, batches: Sequence[Batch]
) -> tuple[tuple[float, ...], ...]:
    """Per layer and channel, the largest value that 8-bit arithmetic has to hold."""
    seen: list[list[Tensor]] = [[] for _ in network.layers]

    def record(highs: list[Tensor], module: nn.Module, inputs: object, output: Tensor) -> None:
        highs.append(output.amax((0, 2, 3)))

    hooks = [
        unit.norm.register_forward_hook(partial(record, highs))
        for unit, highs in zip(_units(network), seen, strict=True)
    ]
    for batch in batches:
        network(batch.rgb, batch.points)
    for hook in hooks:
        hook.remove()
    # Not the very largest: a rare speck of black would coarsen the steps that pale nuclei need.
    typical = [torch.stack(highs).quantile(0.75, dim=0).double() for highs in seen]
    spans = [high.clamp(min=high.median() / 4) * _HEADROOM for high in typical]
    return tuple(tuple(span.round(decimals=3).tolist()) for span in spans)
