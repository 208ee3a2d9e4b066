"""Feature folders in the layout of MS-TCN (Abu Farha and Gall 2019). They state no rate, so a row is one step."""

from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Dataset, Fold, Recording, Source
from jaxsurg.data.tables.parsing import read_text
from jaxsurg.errors import InputError

LAYOUT = "MS-TCN's, with features/ and groundTruth/"


def read(folder: Path, config: DataConfig) -> Dataset | None:
    if not (folder / "groundTruth").is_dir():
        return None
    hz = config.source_hz or config.hz
    labels = {p.stem: p for p in sorted(folder.glob("groundTruth/[!.]*.txt"), key=natural)}
    recordings = tuple(
        Recording(
            name,
            name,
            {"features": Source(folder / "features" / f"{name}.npy", hz, time_last=True), "labels": Source(path, hz)},
        )
        for name, path in labels.items()
    )

    def listed(bundle: Path) -> tuple[str, ...]:
        names = tuple(filter(None, (line.strip().removesuffix(".txt") for line in read_text(bundle).splitlines())))
        if unknown := [name for name in names if name not in labels]:
            raise InputError(f"{bundle} names {unknown[0]}, which {folder / 'groundTruth'} does not have.")
        return names

    folds = tuple(
        Fold(
            test.stem.removeprefix("test.split"),
            listed(test.with_name(test.name.replace("test", "train"))),
            listed(test),
        )
        for test in sorted(folder.glob("splits/test.split*.bundle"), key=natural)
    )
    return Dataset(folder, recordings, {"official": folds} if folds else {}, grouped=False, own_options=("source_hz",))
