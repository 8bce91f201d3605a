"""Everything in examples/, and the code in the manual, runs."""

import doctest
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import napari_radhical
from napari_radhical import Region
from napari_radhical.geometry import Box
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.data.images import read_fields

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.md")]


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name))


def output_of(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_in(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("radhical ")]


def test_segment_and_score(monkeypatch, tmp_path, capsys):
    run_example(monkeypatch, "segment_and_score.py", tmp_path)
    assert "Luminal B-like" in capsys.readouterr().out
    assert (tmp_path / "case/report.pdf").exists()


def test_cut_glass(monkeypatch, tmp_path, data):
    run_example(monkeypatch, "cut_glass.py", data / "slides/breast_biopsy_40x.tif", tmp_path)
    fields = read_fields([tmp_path], "train")
    assert len(fields) > 40
    assert min(field.image.mean() for field in fields) > 180


@pytest.mark.parametrize(
    ("name", "said"), [("local_cluster.py", "median"), ("several_gpus.py", "nuclei on")]
)
def test_the_cluster_examples(patient, tmp_path, name, said):
    assert said in output_of(name, patient / "er", tmp_path / "out")
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/cells.csv")) == ["a", "b"]


def test_the_slurm_example_makes_its_job():
    assert "#SBATCH --cpus-per-task=8" in output_of("slurm.py", "cohort.csv", "out", "--show-job")


def test_the_qupath_script_uses_options_that_exist(radhical):
    script = (ROOT / "examples/qupath/run_radhical.groovy").read_text(encoding="utf-8")
    options, usage = set(re.findall(r"'(--\w+)'", script)), radhical("score", "--help")[1]
    assert len(options) == 5
    assert all(option in usage for option in options)


def test_the_docs_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            path = page.parent / (target or page.name)
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
                ], anchor


def test_the_docs_commands_run(radhical, tmp_path, monkeypatch, save_slide):
    """On drawn files under the docs' names. Training is cut short, and no window opens."""
    monkeypatch.chdir(tmp_path)
    stain = Stain(ihc=True, stained_share=0.5, nuclear_od=(0.4, 1.2))
    drawn = draw_tissue((100, 100), stain, mpp=0.5, all_tumour=True)
    slide = save_slide(Path("slide.tif"), drawn.rgb, 0.5)
    for name in ("slide", "er", "pr", "ki67", "her2", "slides/a", "b101/er"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(slide, f"{name}.svs")
    centres = ndimage.center_of_mass(drawn.labels, drawn.labels, np.unique(drawn.labels)[1:])
    points = [f"{x},{y},tumour" for y, x in centres]
    for name in ("a", "b", "c"):
        save_slide(Path(f"my_fields/images/{name}.tif"), drawn.rgb, 0.5)
        Path("my_fields/labels").mkdir(exist_ok=True)
        Image.fromarray(drawn.labels.astype(np.uint16)).save(f"my_fields/labels/{name}.png")
        save_slide(Path(f"my_points/images/{name}.tif"), drawn.rgb, 0.5)
        Path("my_points/cells").mkdir(exist_ok=True)
        Path(f"my_points/cells/{name}.csv").write_text("\n".join(["x,y,type", *points]))
    Path("my_fields/manifest.csv").write_text(
        "id,patient,split\na,1,train\nb,2,train\nc,3,validation"
    )
    Path("cohort.csv").write_text("case,marker,path\nB-101,ER,b101/er.svs")

    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        for command in commands_in(page):
            if command[0] == "view" or "--scheduler" in command:
                command = [*command, "--help"]
            if command[0] == "train":  # After one step, only a head start finds nuclei to tune on.
                is_from_nothing = not {"--from", "--method"} & set(command)
                command = [*command, "--steps", 1, *["--from", "he"] * is_from_nothing]
            status, _, errors = radhical(*command)
            assert status == 0, (page.name, command, errors)
        for code in blocks(page, "python"):
            exec(code, {})
        for model in Path().glob("*.safetensors"):
            model.unlink()


def test_the_public_names_have_examples_that_run(tmp_path, monkeypatch, camera_field):
    monkeypatch.chdir(tmp_path)
    for name in ("slide", "er", "ki67", "slides/a"):
        camera_field(Path(f"{name}.tif"), 0.5).rename(f"{name}.svs")
    Path("tumour.geojson").write_text(Region.from_box(Box(0, 0, 240, 200)).geojson)
    public = {name: getattr(napari_radhical, name) for name in napari_radhical.__all__}
    for name, value in public.items():
        example = doctest.DocTestParser().get_doctest(value.__doc__, public, name, None, 0)
        failed, attempted = doctest.DocTestRunner().run(example)
        assert (failed, attempted > 0) == (0, True), name


def test_the_model_cards_commands_are_valid(radhical):
    commands = [command for page in ROOT.glob("src/**/*.md") for command in commands_in(page)]
    assert len(commands) >= 6
    for command in commands:
        usage = radhical(command[0], "--help")[1]
        assert all(word in usage for word in command if word.startswith("--")), command
