"""The state of an unfinished training run, as safetensors."""

from collections import defaultdict
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing

FORMAT_VERSION = "1"


def checkpoint_path(model: Path) -> Path:
    return model.with_name(model.name + ".checkpoint")


def save_checkpoint(
    path: Path, run: str, step: int, networks: nn.Module, optimiser: Optimizer
) -> None:
    tensors = {f"networks/{name}": value for name, value in networks.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    metadata = {"format_version": FORMAT_VERSION, "run": run, "step": str(step)}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, metadata))


def checkpoint_step(path: Path, run: str) -> int | None:
    """The steps that a checkpoint has taken, or None if there is no checkpoint.

    `run` describes the recipe and the data. A checkpoint of another run is refused.
    """
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise RadhicalError(f"{path}: the checkpoint is damaged. Delete it to restart.") from error
    if metadata.get("run") != run:
        raise RadhicalError(
            f"{path}: this checkpoint is of a run with other data or settings. "
            "Repeat those to continue it, or choose another output."
        )
    return int(metadata["step"])


def restore_checkpoint(path: Path, run: str, networks: nn.Module, optimiser: Optimizer) -> int:
    """Load any checkpoint into the networks and the optimiser, and return its step, or else 0."""
    if (step := checkpoint_step(path, run)) is None:
        return 0
    groups: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load_file(path).items():
        group, name = key.split("/")
        groups[group][name] = value
    networks.load_state_dict(groups.pop("networks"))
    state = {int(index): values for index, values in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    for parameter, values in optimiser.state.items():
        # The fused optimiser pairs elements by address, so layouts must match.
        for name in values.keys() - {"step"}:
            values[name] = parameter.detach().clone().copy_(values[name])
    return step
