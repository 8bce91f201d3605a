import re
import runpy
import sys
from pathlib import Path

from napari_radhical.training.fields import read_fields

ROOT = Path(__file__).parent.parent


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name))


def test_segment_and_score(monkeypatch, tmp_path, capsys):
    run_example(monkeypatch, "segment_and_score.py", tmp_path)
    assert "Luminal B-like" in capsys.readouterr().out
    assert (tmp_path / "case/report.pdf").exists()


def test_cut_glass(monkeypatch, tmp_path, data):
    run_example(monkeypatch, "cut_glass.py", data / "slides/breast_biopsy_40x.tif", tmp_path)
    fields = read_fields([tmp_path], "train")
    assert len(fields) > 40
    assert min(field.image.mean() for field in fields) > 180


def test_the_docs_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
