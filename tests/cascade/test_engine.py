"""The engine's two invariants, and the routing between levels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

from napari_radhical import Region, Slide, Thresholds, load_model, segment
from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.inference import convolve
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.pixels import Pixels, children
from napari_radhical.cascade.routing import Probabilities, route
from napari_radhical.cascade.voting import CentreVotes
from napari_radhical.geometry import Box
from napari_radhical.networks.card import Card, DenseSpec
from napari_radhical.networks.model import build_networks
from napari_radhical.networks.outputs import standardise
from napari_radhical.pipeline import jobs
from napari_radhical.preview import overlays
from napari_radhical.settings import Gate
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.evaluation.metrics import agreement


def probability_maps(cascade, thresholds, tile_um):
    """Per level, (p, p + c) of every pixel; -1 where it was not asked."""
    maps = [np.full((*level.bounds.shape, 2), -1) for level in cascade.levels]
    for tile in cascade.tiles(tile_um):

        def record(level, y, x, probabilities, tile=tile):
            own = cascade.box_at(tile, level).holds(y, x)
            maps[level][y[own], x[own]] = np.column_stack(probabilities)[own]

        TileRun(cascade, tile, thresholds, observe=record).probe(len(maps))
    return maps


def assert_same_probabilities(some, every):
    """Sums of floats in another order can tip a rare value over to the next 255th."""
    asked = some >= 0
    assert asked.any()
    assert np.abs(some - every)[asked].max() <= 2
    assert (some != every)[asked].mean() < 2e-3


@pytest.fixture(scope="module")
def cascade(tissue):
    return Cascade.of(tissue.as_slide(), load_model("he", "cpu", full_precision=True))


@pytest.fixture(scope="module")
def naive_maps(cascade):
    return probability_maps(cascade, cascade.model.card.presets["balanced"].naive(), 1024)


@pytest.mark.parametrize(
    ("preset", "tile_um"), [("balanced", 1024), ("fast", 96), ("thorough", 160)]
)
def test_probabilities_depend_on_neither_tiling_nor_other_pixels(
    cascade, naive_maps, preset, tile_um
):
    maps = probability_maps(cascade, cascade.model.card.presets[preset], tile_um)
    for some, every in zip(maps, naive_maps, strict=True):
        assert_same_probabilities(some, every)
    assert (maps[-1] >= 0).mean() < 0.4


@pytest.fixture(scope="module")
@torch.inference_mode()
def plain_outputs(cascade):
    """The finest level's outputs as (rows, columns, channels), with no tiles and no routing."""
    context = cascade.levels[1]
    box = context.bounds._replace(bottom=208, right=304)
    rows = context.network.rows(*torch.from_numpy(np.indices(box.shape)), box.right)
    outputs = convolve(context.image, context.network, box, torch.device("cpu"))[rows]
    for level in cascade.levels[2:]:
        box, network = box.scaled(2), level.network
        side, step = network.patch_px, network.step_px
        seen = box.scaled(step / 2).grown(network.margin_px)
        image = standardise(torch.from_numpy(level.image.read(seen)))
        patches = image.unfold(0, side, step).unfold(1, side, step)
        quads = network(
            patches.permute(0, 1, 3, 4, 2).flatten(2).flatten(0, 1), outputs.flatten(0, 1)
        )
        outputs = quads.view(*outputs.shape[:2], 2, 2, -1).transpose(1, 2).reshape(*box.shape, -1)
    height, width = cascade.slide.bounds.shape
    return outputs[:height, :width]


def test_passing_everything_on_computes_every_finest_pixel_as_a_plain_pass_does(
    naive_maps, plain_outputs
):
    assert all((level >= 0).all() for level in naive_maps)
    plain = (plain_outputs[..., 0].sigmoid() * 255).round().numpy()
    assert_same_probabilities(naive_maps[-1][..., 0], plain)


@pytest.mark.parametrize("opened_by", ["thresholds", "naive"])
def test_open_thresholds_give_the_nuclei_of_a_plain_pass(cascade, plain_outputs, opened_by):
    balanced, whole = cascade.model.card.presets["balanced"], cascade.levels[0].bounds
    probability = plain_outputs[..., 0].sigmoid().numpy()
    y, x = np.array(np.nonzero(probability > balanced.final), np.int32)
    votes = CentreVotes(cascade, whole)
    votes.cast(3, Pixels(y, x, plain_outputs[y, x]), 2 * np.rint(255 * probability[y, x]))
    nuclei = votes.nuclei_centred_in(whole, balanced.confidence)
    expected = np.zeros(probability.shape, np.int32)
    nuclei.paint(expected, cascade.slide.bounds, np.arange(1, len(nuclei) + 1), 1)

    opened = {"thresholds": balanced.changed(gates=[Gate(accept=1, reject=0)] * 3), "naive": True}
    result = segment(cascade.slide, full_precision=True, **{opened_by: opened[opened_by]})
    assert len(result) == len(nuclei) > 300
    assert agreement(expected, result.labels()).pq > 0.998
    assert [level["share_computed"] for level in result.summary["levels"]] == [1, 1, 1, 1]


def test_the_balanced_preset_keeps_the_naive_count(tissue):
    naive = segment(tissue.as_slide(), naive=True)
    assert len(segment(tissue.as_slide())) == pytest.approx(len(naive), rel=0.03)


@pytest.mark.parametrize("mpp", [0.25, 0.33, 0.5])
def test_no_nucleus_is_cut_or_doubled_at_a_seam(tissue, monkeypatch, mpp):
    slide = Slide.from_array(tissue.rgb, mpp)
    monkeypatch.setattr(jobs, "SMALL_TILE_UM", 2048)
    untiled = segment(slide, full_precision=True)
    monkeypatch.setattr(jobs, "SMALL_TILE_UM", 64)
    tiled = segment(slide, full_precision=True)
    assert len(tiled.store.records) >= 20
    assert len(tiled) == len(untiled) > 300
    assert agreement(untiled.labels(), tiled.labels()).pq > 0.9999


@pytest.mark.parametrize(
    ("mpp", "level_count"), [(0.12, 4), (0.25, 4), (0.35, 4), (0.5, 3), (1.0, 2)]
)
def test_nuclei_are_found_at_every_pixel_size(mpp, level_count):
    drawn = draw_tissue((120, 160), mpp=mpp, all_tumour=True)
    result = segment(drawn.as_slide())
    assert len(result.summary["levels"]) == level_count
    assert len(result) == pytest.approx(drawn.labels.max(), rel=0.03)
    assert agreement(drawn.labels, result.labels()).pq > 0.7


def test_any_list_of_levels_runs_with_each_pixel_asked_once(model, tissue):
    specs = [DenseSpec(mpp=mpp, widths=[4], encoder_convs=[1]) for mpp in (2.5, 1, 0.5)]
    passing = Thresholds(gates=[Gate()] * 2)
    card = Card(name="uneven", levels=specs, presets={"balanced": passing})
    uneven = replace(model, card=card, networks=build_networks(card))
    for network in uneven.networks:
        network.set_precision(torch.float32)
    cascade = Cascade.of(tissue.as_slide(), uneven)
    runs = [TileRun(cascade, tile, passing) for tile in cascade.tiles(96)]
    for run in runs:
        run.nuclei()
    computed = np.sum([run.computed_px for run in runs], axis=0)
    assert computed.tolist() == [level.bounds.area for level in cascade.levels]


@given(ratio=st.sampled_from([1, 2, 2.5, 3.3, 4]))
def test_children_share_out_the_finer_grid(ratio):
    y, x = children(*np.indices((10, 10), np.int32).reshape(2, -1), ratio)
    side = round(10 * ratio)
    assert sorted((y * side + x).tolist()) == list(range(side**2))


@given(accept=st.floats(0, 1), reject=st.floats(0, 1), p=st.integers(0, 255), c=st.integers(0, 255))
def test_routing_and_its_colours_follow_the_papers_rule(accept, reject, p, c):
    some = min(255, p + c)
    probabilities = Probabilities(np.array([[p]], np.uint8), np.array([[some]], np.uint8))
    thresholds = Thresholds(gates=[Gate(accept=accept, reject=reject)])
    expected = (
        overlays.ACCEPTED
        if p > accept * 255
        else overlays.REJECTED
        if some < reject * 255
        else overlays.UNDECIDED
    )
    accepted, undecided = route(probabilities, thresholds, 0, is_last=False)
    assert (accepted.item(), undecided.item()) == (
        expected == overlays.ACCEPTED,
        expected == overlays.UNDECIDED,
    )
    assert (
        tuple(overlays.decisions([overlays.pack(probabilities)], thresholds, 2)[0, 0, :3])
        == expected
    )


@pytest.mark.parametrize("name", ["he", "ihc"])
@pytest.mark.parametrize("brightness", [255, 235, 190])
def test_glass_with_dust_and_a_scratch_has_no_nuclei(name, brightness):
    random = np.random.default_rng(0)
    glass = random.normal(brightness, 1.5, (900, 900, 3)).clip(0, 255)
    y, x = np.indices(glass.shape[:2])
    glass *= (1 - 0.3 * np.exp(-(((y - 0.6 * x - 100) / 5) ** 2)))[..., None]
    glass *= (1 - 0.25 * np.exp(-((y - 700) ** 2 + (x - 200) ** 2) / 60**2))[..., None]
    for top, left in random.integers(0, 890, (15, 2)):
        glass[top : top + 6, left : left + 8] = 40
    assert len(segment(Slide.from_array(glass.astype(np.uint8), 0.25), model=name)) == 0


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (37, 41)])
def test_an_image_smaller_than_the_halo_works(tissue, shape):
    slide = Slide.from_array(tissue.rgb[: shape[0], : shape[1]] | 128, 0.25)
    assert segment(slide).labels().shape == shape


def test_an_oblong_region_gives_the_untiled_nuclei(tissue, monkeypatch):
    region = Region.from_box(Box(250, 300, 550, 1000))
    whole = segment(tissue.as_slide())
    untiled = replace(whole, inputs=replace(whole.inputs, region=region))
    monkeypatch.setattr(jobs, "SMALL_TILE_UM", 96)
    assert (
        agreement(untiled.labels(), segment(tissue.as_slide(), region=region).labels()).pq > 0.999
    )


@pytest.mark.parametrize("name", ["he", "ihc"])
def test_nuclei_do_not_depend_on_what_else_is_in_their_tile(tissue, name):
    glass, dark = np.full((803, 700, 3), 244, np.uint8), tissue.rgb[:, :700] // 2
    found = [
        segment(Slide.from_array(np.hstack([tissue.rgb, *rest]), 0.25), model=name)
        for rest in ((glass, dark, glass), (dark, glass, glass))
    ]
    assert agreement(*(result.labels(Box(0, 0, 803, 900)) for result in found)).f1 > 0.995


@pytest.mark.parametrize("name", ["he", "ihc"])
def test_one_pale_nucleus_alone_passes_the_gate(name):
    drawn = draw_tissue((40, 40), Stain(ihc=name == "ihc"), all_tumour=True)
    is_kept = binary_dilation(drawn.labels == drawn.labels.max() // 2 + 1, iterations=14)
    rgb = np.full((1600, 1600, 3), 244, np.uint8)
    rgb[700:860, 900:1060][is_kept] = 244 * (drawn.rgb[is_kept] / 244) ** 0.6
    assert len(segment(Slide.from_array(rgb, 0.25), model=name)) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_finds_the_cpus_nuclei(section):
    cpu, cuda = (segment(section.as_slide(), device=device) for device in ("cpu", "cuda"))
    assert agreement(cpu.labels(), cuda.labels()).f1 >= 0.995
