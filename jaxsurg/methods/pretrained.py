"""A file of pretrained weights: fetching it, and what it says about its backbone."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jaxsurg.errors import InputError
from jaxsurg.models.backbones import BACKBONES, Backbone
from jaxsurg.models.backbones.state_dict import Shapes, some_of, with_timm_names
from jaxsurg.storage import as_path, read_json
from jaxsurg.training.weights import read_header

USUAL_WEIGHTS = "imagenet"
"""As the value of a weights option, it stands for the backbone's own `pretrained` model."""
HUB_WEIGHTS, HUB_CONFIG = "model.safetensors", "config.json"
PICKLE_SUFFIXES = (".pt", ".pth", ".pyth", ".bin", ".ckpt")


def recognise(shapes: Shapes, source: Path | str) -> str:
    """The name of the backbone that has tensors of these names and shapes."""
    for name, backbone in BACKBONES.items():
        if backbone.recognises(shapes):
            return name
    known = [name for name, backbone in BACKBONES.items() if backbone.pretrained or backbone.download_url]
    raise InputError(
        f"{source} holds an unknown architecture, with tensors such as {some_of(set(shapes)) or 'none'}. The known "
        f"ones are {', '.join(known)}, with their tensors named as in timm or torchvision."
    )


@contextmanager
def fitting(source: Path | str, backbone: str) -> Iterator[None]:
    """Turns the errors of `Backbone.from_torch` and `Backbone.sizes_in` into a message."""
    try:
        yield
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{source} does not hold the weights of this {backbone}: {cause}.") from error


def _from_hub(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # Which errors the hub raises depends on its version and HTTP client.
        raise InputError(
            f"The weights {name} could not be downloaded ({type(error).__name__}). Fetch {HUB_WEIGHTS} and "
            f"{HUB_CONFIG} from https://huggingface.co/{name} on another machine, into one folder, and give the "
            f"path of {HUB_WEIGHTS} in place of the name."
        ) from error


def _usual_or_given(weights: str, backbone: type[Backbone] | None, option: str) -> str:
    if backbone is None:
        return weights
    name, url = backbone.pretrained if weights == USUAL_WEIGHTS else weights, backbone.download_url
    if name is None:
        raise InputError(f"This backbone has no usual weights. Give a file with --{option}, or None.")
    is_missing = name.endswith(".safetensors") and not as_path(name).expanduser().is_file()
    if url and (is_missing or name.endswith(".pyth")):
        converted = name if is_missing else "weights.safetensors"
        raise InputError(
            f"{name} is not a converted file of pretrained weights. Download {url}, and run `jaxsurg convert "
            f"{url.rpartition('/')[2]} --out {converted}` here, or give that file with --{option}. To start "
            f"from random weights, pass --{option} None."
        )
    return name


@dataclass(frozen=True)
class PretrainedFile:
    """A .safetensors file with a PyTorch state dict, on disk or from the Hugging Face hub."""

    path: Path
    hub_name: str | None = None

    @classmethod
    def fetch(
        cls, weights: str, backbone: type[Backbone] | None = None, option: str = "", revision: str | None = None
    ) -> "PretrainedFile":
        """`weights` is the value of the dotted `option`, and `backbone` is what it is for, if that is known."""
        name = _usual_or_given(weights, backbone, option)
        path = as_path(name).expanduser()
        if path.is_file() and path.suffix in PICKLE_SUFFIXES:
            raise InputError(f"{name} is a PyTorch file. Run `jaxsurg convert {name} --out weights.safetensors` first.")
        if path.is_file():
            return cls(path)
        if path.suffix in (".safetensors", *PICKLE_SUFFIXES) or name.count("/") != 1 or name[0] in "./~":
            raise InputError(
                f"{name}: no such file of weights. A hub's name has its owner, as in timm/resnet18.tv_in1k."
            )
        return cls(_from_hub(name, HUB_WEIGHTS, revision), name)

    @property
    def revision(self) -> str | None:
        """The hub's commit, after which its cache names the file's folder."""
        return self.path.parent.name if self.hub_name else None

    @cached_property
    def shapes(self) -> Shapes:
        header = read_header(self.path)
        return with_timm_names({name: tuple(header[name]["shape"]) for name in header if name != "__metadata__"})

    def _timm_config(self, backbone: type[Backbone]) -> Mapping[str, Any]:
        """What timm saves beside a model's weights. The normalisation of a backbone's usual weights is known."""
        if self.hub_name and self.hub_name != backbone.pretrained:
            from huggingface_hub.errors import RemoteEntryNotFoundError

            try:
                return read_json(_from_hub(self.hub_name, HUB_CONFIG, self.revision))
            except InputError as error:
                if isinstance(error.__cause__, RemoteEntryNotFoundError):
                    return {}  # The repository has only weights.
                raise
        beside = self.path.with_name(HUB_CONFIG)
        return read_json(beside) if self.path.name == HUB_WEIGHTS and beside.is_file() else {}

    def architecture(self, name: str) -> dict[str, Any]:
        """The fields of the backbone `name` that these weights decide."""
        backbone, metadata = BACKBONES[name], read_header(self.path).get("__metadata__", {})
        with fitting(self.path, name):
            found = backbone.sizes_in(self.shapes)
        config = self._timm_config(backbone)
        if "heads" in found:
            found["heads"] = config.get("model_args", {}).get("num_heads", found["heads"])
        stated = json.loads(metadata.get("preprocessing", "{}")) or config.get("pretrained_cfg", {})
        usual = [list(backbone.mean), list(backbone.std)]
        normalisation = [stated.get("mean", usual[0]), stated.get("std", usual[1])]
        return found if normalisation == usual else found | {"normalisation": normalisation}
