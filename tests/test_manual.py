"""Runs each page's commands and examples in order, on simulated files under its names, with shrunken configs."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import jaxsurg
from jaxsurg.cli import main
from jaxsurg.methods.configs import load_file
from tests.fixtures.seeded import image_backbone
from tests.helpers import ROOT, edit
from tests.shrinking import run_shortened, shrink_configs

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
HUB_MODELS = {"phases": "timm/vit_small_patch14_dinov2.lvd142m"}
ELSEWHERE = ("pip install", "uv pip install", "uv run pytest", ".ci/", "cp -r 4D-OR", "JAXSURG_COORDINATOR=")
"""Installing and testing are .ci/run's, the real 4D-OR is not here, and test_hosts joins hosts."""


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S)


def cholec80(pegs):
    """Three of the simulated videos in Cholec80's layout, one on each side of its splits."""
    phases = ["Preparation", "CalotTriangleDissection", "ClippingCutting"]
    rows = "".join(f"{frame}\t{phases[frame // 200]}\n" for frame in range(600))
    for folder in ("videos", "phase_annotations"):
        Path("cholec", folder).mkdir(parents=True)
    for name, number in (("A1", "01"), ("B1", "33"), ("C1", "41")):
        shutil.copy(pegs / f"{name}.mp4", f"cholec/videos/video{number}.mp4")
        Path(f"cholec/phase_annotations/video{number}-phase.txt").write_text("Frame\tPhase\n" + rows)
    return Path("cholec")


@pytest.fixture
def files(request, tmp_path, monkeypatch, page):
    """The working folder that the page assumes."""
    monkeypatch.chdir(tmp_path)
    pegs, text = Path(shutil.copytree(request.getfixturevalue("simulated"), "pegs")), page.read_text()
    names = dict.fromkeys(("Suturing", "JIGSAWS/Suturing", "jigsaws_features", "MISAW", "Cholec80", "study"), pegs)
    names |= dict.fromkeys(("new.mp4", "new.avi", "room.mp4"), pegs / "A1.mp4")
    edit(pegs / "manifest.csv", lambda text: text.replace("\nC2,", "\nSuturing_G001,"))
    if page.stem == "sensors":
        names |= {"study": (rooms := request.getfixturevalue("rooms")), "new.mkv": rooms / "case1_surgical.mkv"}
    if page.stem == "early":
        takes = jaxsurg.simulate_people("takes", 4, shorter=2)
        names |= {
            "study": takes,
            "4D-OR": takes,
            "new.mp4": takes / "take1.mp4",
            "boxes.csv": takes / "take1_boxes.csv",
        }
    if page.stem == "phases":
        names |= {"Cholec80": cholec80(pegs), "hospital": jaxsurg.simulate("other", 2, 1, 20, (48, 64), 10, seed=1)}
    Path("timm").mkdir()
    if page.stem in HUB_MODELS:  # A small file of this name stands in for the hub's model.
        save_file(image_backbone("dinov2"), HUB_MODELS[page.stem])
    for name, target in names.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(target.absolute())
    for name in ("new.txt", "new.csv"):
        shutil.copy(pegs / "A1_kinematics.csv", name)
    Path("configs").symlink_to(ROOT / "configs")
    for name in ("X3D_M.pyth", "lemonfm.pth", "endovit.pth"):
        Path(name).touch()
    Path("my_config.py").write_text((ROOT / "configs/grad.py").read_text())
    if page.stem in ("robustness", "export", "scores", "extending"):
        run = request.getfixturevalue("trained")[0]
        for name in ("runs/suturing", "runs/a", "runs/b"):
            shutil.copytree(run, name)
        shutil.copytree(run / "fold-A/seed-0/predictions", "their_outputs")
    if "gs://lab" in text:
        request.getfixturevalue("bucket")


def run_command(line, capsys):
    words = shlex.split(
        re.sub(r"^uv run (--extra \w+ )?", "", line).replace("gs://lab", "standin://lab"), comments=True
    )
    words = ["jaxsurg", "train", *words[3:]] if words[:3] == ["python", "-m", "jaxsurg.train"] else words
    if words[0] == "python":
        # Launchers only say what they would do. The benchmarks have tests of their own, and here only parse.
        launches = words[2].startswith("launch")
        words = shlex.split(line.replace(" -- ", " --dry-run -- "), comments=True) if launches else [*words, "--help"]
        subprocess.run([sys.executable, *words[1:]], check=True, env={"PYTHONPATH": str(ROOT)})
        return
    assert words[0] == "jaxsurg", line
    if words[1] == "benchmark":
        words.append("--help")
    if words[1] in ("convert", "detect"):
        assert importlib.util.find_spec("torch") or (main(words[1:]) == 2 and "--extra" in capsys.readouterr().err)
    else:
        assert run_shortened(words[1:]) == 0, line


@pytest.mark.manual
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.stem)
def test_the_commands_run(page, files, monkeypatch, capsys):
    # Shrinking leaves one view, and the page on configs chooses a wavelet.
    shrink_configs(monkeypatch, "--frames.views rgb wavelet" if page.stem == "configs" else "")
    for language, text in blocks(page):
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                if not line.startswith(ELSEWHERE):
                    run_command(line, capsys)
        elif "def get_" in text:
            Path("smoother.py").write_text(text)
            assert load_file("smoother.py", "", re.search(r"def (get_\w+)", text)[1], object)
        elif page.stem != "export":  # test_export runs that one where jaxsurg cannot be imported.
            exec(text, {"source": [(np.zeros((48, 64, 3), np.uint8), None)]})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
