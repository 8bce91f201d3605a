"""What a GPU would run, run on the CPU; and 8-bit arithmetic against floats."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from hypothesis.extra.numpy import arrays as any_arrays
from torch.overrides import TorchFunctionMode

from napari_radhical import RadhicalError, Slide, load_model, segment
from napari_radhical.cascade import batches, inference, transfers
from napari_radhical.cascade.covering import cover
from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.levels import Cascade
from napari_radhical.networks import fused, integer
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.training.evaluation.metrics import agreement


class LikeAGpu(TorchFunctionMode):
    """Refuses what works only because a CPU's tensors and NumPy's arrays share their memory."""

    def __init__(self):
        super().__init__()
        self.downloaded = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        flat = [
            v
            for a in (*arguments, *options.values())
            for v in (a if isinstance(a, tuple | list) else [a])
        ]
        assert not any(isinstance(value, np.ndarray) for value in flat), name
        assert name != "__array__"
        assert name not in ("zeros", "arange", "empty", "full", "tensor") or "device" in options
        if name == "cpu":
            self.downloaded.append(arguments[0])
        assert name != "numpy" or arguments[0] is self.downloaded[-1]
        return function(*arguments, **options)


def runs_of(outlines):
    return np.stack([outlines.owner, outlines.y, outlines.left, outlines.right])


@pytest.mark.parametrize("mpp", [0.25, 0.33, 0.5])
def test_the_cascade_in_tensors_finds_the_same_nuclei_and_downloads_only_those(
    tissue, monkeypatch, mpp
):
    cascade = Cascade.of(
        Slide.from_array(tissue.rgb, mpp), load_model("he", "cpu", full_precision=True)
    )
    on_host, on_device = (
        TileRun(cascade, cascade.tiles(160)[1], cascade.model.card.presets["balanced"])
        for _ in "ab"
    )
    expected = on_host.nuclei()
    monkeypatch.setattr(transfers, "keeps_pixels", lambda device: True)
    monkeypatch.setattr(batches, "_CPU", batches._GPU._replace(refiner_rows=8192))
    with LikeAGpu() as gpu:
        found = on_device.nuclei()
    assert len(found) > 30
    assert np.array_equal(runs_of(found), runs_of(expected))
    assert np.array_equal(found.confidence, expected.confidence)
    assert on_device.computed_px == on_host.computed_px
    assert len(gpu.downloaded) <= 8
    assert sum(tensor.numel() for tensor in gpu.downloaded) < 4 * len(found.y)


def test_layers_without_the_fused_operator_answer_alike(tissue, tmp_path, monkeypatch):
    """As on a GPU, or a CPU that is not x86."""
    expected = segment(tissue.as_slide(), full_precision=True).labels()
    monkeypatch.setattr(fused, "_fused", None)
    copy = shutil.copy(bundled_models()["he"], tmp_path)
    assert (
        agreement(expected, segment(tissue.as_slide(), model=copy, full_precision=True).labels()).pq
        > 0.999
    )


@pytest.mark.parametrize("largest_px", [200, 0])
def test_running_out_of_memory_halves_the_batch(tissue, monkeypatch, largest_px):
    expected, convolve = segment(tissue.as_slide(), full_precision=True), inference.convolve

    def small_device(image, network, box, *rest):
        if max(box.shape) > largest_px:
            raise torch.OutOfMemoryError
        return convolve(image, network, box, *rest)

    monkeypatch.setattr(inference, "convolve", small_device)
    monkeypatch.setattr(batches, "_shrunk", {})
    if not largest_px:
        with pytest.raises(RadhicalError, match="out of memory, even for the smallest"):
            segment(tissue.as_slide(), full_precision=True)
        return
    assert (
        agreement(expected.labels(), segment(tissue.as_slide(), full_precision=True).labels()).pq
        > 0.9999
    )
    assert batches.batch_for(torch.device("cpu")).block_sides_px[-1] == 176


@pytest.mark.skipif(not integer.is_supported(), reason="needs AVX2")
@pytest.mark.parametrize("has_vnni", [True, False])
def test_bytes_find_the_nuclei_that_floats_do_in_any_tiling(section, monkeypatch, has_vnni):
    if not has_vnni:
        monkeypatch.setattr(integer, "cpu_has", lambda feature: False)
    floats = load_model("he", "cpu", full_precision=True)
    network = floats.networks[1]
    in_bytes = integer.IntegerNetwork(network, floats.card.ranges[1], torch.float32)
    rgb = torch.from_numpy(section.rgb[200:876:2, 600:1276:2].copy())
    exact, rough = network.answers(rgb)[:, 0].sigmoid(), in_bytes(rgb)[:, 0].sigmoid()
    assert exact.std() > 0.2
    assert (exact - rough).abs().mean() < 0.01
    strip = in_bytes(rgb[: 2 * network.margin_px + 32].contiguous())
    assert torch.equal(strip, in_bytes(rgb)[: len(strip)])


@given(
    any_arrays(
        bool,
        array_shapes(min_dims=2, max_dims=2, max_side=40),
        elements=st.booleans(),
        fill=st.booleans(),
    )
)
def test_a_cover_holds_each_asked_cell_once_in_blocks_that_fit(asked):
    times = np.zeros(asked.shape, int)
    for box in cover(asked, 16, (32, 96, 176), 33):
        assert max(box.shape) * 16 <= 176
        times[box.top : box.bottom, box.left : box.right] += 1
    assert times.max() <= 1
    assert times[asked].all()
