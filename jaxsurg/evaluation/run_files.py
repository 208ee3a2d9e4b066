"""The files that belong to a run or an export, which no other command's output may replace."""

from pathlib import Path

from jaxsurg.outputs import OutputFolder
from jaxsurg.storage import files_in, on_bucket, write_json

MODELS_AND_SCORES = (
    "config.json",
    "splits.json",
    "results.json",
    "robustness.json",
    "export.json",
    "predict.jaxexport",
    "backbone.safetensors",
    "train.log",
)


def run_files(folder: Path) -> list[Path]:
    """The models, predictions, truth and scores. What the user keeps beside them is not listed."""
    folder = folder if on_bucket(folder) else folder.absolute()
    files = [folder / name for name in MODELS_AND_SCORES]
    files += files_in(folder / "truth")
    files += folder.glob("fold-*/seed-*/*")
    files += folder.glob("fold-*/seed-*/*/*")
    return files


class ScoreFile:
    """A run's results.json or robustness.json, which is written again each time the command is resumed."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.name = path.name
        # Earlier releases kept no record, and began each such file with its format.
        is_ours = path.is_file() and path.read_bytes().startswith(b'{\n "format": ')
        self.output = OutputFolder(
            path.parent, path.stem, overwrite=overwrite, from_earlier_release=[path.name] if is_ours else []
        )

    def require_replaceable(self) -> None:
        self.output.require_replaceable([self.name])

    def write(self, scores: dict) -> None:
        with self.output.replacing() as staged:
            write_json(staged / self.name, scores)
