"""GRAD's first stage in PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models.resnet import BasicBlock

from benchmarks.peers.backbones import from_timm
from benchmarks.peers.tuning import CORES, CUDA, Tuning

CLASSES = 8


class Stem(nn.Conv2d):
    """The 7x7 convolution, as a 4x4 one over 2x2 pixel blocks."""

    def forward(self, x: Tensor) -> Tensor:
        kernel = F.pad(F.pixel_unshuffle(F.pad(self.weight, (1, 0, 1, 0)), 2), (0, 0, 0, 0, 0, 4))
        x = F.pad(F.pixel_unshuffle(x, 2), (2, 1, 2, 1, 0, 4))
        return F.conv2d(x.contiguous(memory_format=torch.channels_last), kernel, self.bias)


def resnet18(width: int, reformulated: bool) -> nn.Sequential:
    """torchvision's, at any width."""
    stem = (Stem if reformulated else nn.Conv2d)(3, width, 7, 2, 3, bias=False)
    layers = [stem, nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    layers += [BasicBlock(width, width), BasicBlock(width, width)]
    for narrow in (width, 2 * width, 4 * width):
        shortcut = nn.Sequential(nn.Conv2d(narrow, 2 * narrow, 1, 2, bias=False), nn.BatchNorm2d(2 * narrow))
        layers += [BasicBlock(narrow, 2 * narrow, 2, shortcut), BasicBlock(2 * narrow, 2 * narrow)]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for module in network.modules():
        if isinstance(module, nn.Conv2d):  # torchvision and jaxsurg both start from weights of this variance.
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return network


def fold_batch_norms(model: nn.Module) -> None:
    for module in list(model.modules()):
        children = list(module.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:]):  # noqa: RUF007
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())


def _standardise(x: Tensor) -> Tensor:
    centred = x - x.mean((1, 2, 3), keepdim=True)
    return centred * torch.rsqrt(centred.square().mean((1, 2, 3), keepdim=True) + 1e-8)


def _wavelet(x: Tensor) -> Tensor:
    a, b, c, d = x[..., ::2, ::2], x[..., ::2, 1::2], x[..., 1::2, ::2], x[..., 1::2, 1::2]
    bands = [_standardise(band) for band in (a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d)]
    return torch.cat([torch.cat(bands[:2], 3), torch.cat(bands[2:], 3)], 2)


@torch.compiler.disable  # Inductor has no complex numbers.
def _half_spectrum(x: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft2(x))


def _fourier(x: Tensor, mirrored: bool) -> Tensor:
    if not mirrored:
        return _standardise(torch.fft.fftshift(torch.fft.fft2(x).abs(), dim=(2, 3)).log1p())
    spectrum, side = _half_spectrum(x), x.shape[2] // 2
    half = (spectrum[..., 0].square() + spectrum[..., 1].square()).sqrt().log1p()
    return _standardise(torch.cat([half[..., 1:].flip(2, 3).roll(side + 1, 2), half[..., :side].roll(side, 2)], 3))


class Frames(nn.Module):
    """uint8 frames to features or, with labels, to the loss."""

    def __init__(self, config: Any, tuning: Tuning) -> None:
        super().__init__()
        self.config, self.tuning = config, tuning
        if config.backbone in (None, "resnet18"):
            networks, features = [resnet18(config.width, tuning.reformulated) for _ in config.views], 8 * config.width
        else:
            networks = [from_timm(config.backbone, config.crop, tuning) for _ in config.views]
            features = networks[0].num_features
        self.networks = nn.ModuleList(networks)
        self.heads = nn.ModuleList(nn.Linear(features, CLASSES) for _ in config.views)
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.deviation = nn.Buffer(torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

        self.frozen = []
        if config.frozen_stages:
            count = 4 + 2 * config.frozen_stages  # The stem is four modules, and a stage two.
            self.networks = nn.ModuleList(nn.Sequential(network[:count], network[count:]) for network in self.networks)
            self.frozen = [network[0].eval() for network in self.networks]
        for part in self.frozen:
            if tuning.fused:
                fold_batch_norms(part)
            part.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> "Frames":
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def _crop(self, frames: Tensor) -> Tensor:
        (count, height, width, _), side, device = frames.shape, self.config.crop, frames.device
        if not self.training:
            return frames[:, (height - side) // 2 :, (width - side) // 2 :][:, :side, :side]
        rows, columns = (
            torch.randint(n - side + 1, (count, 1), device=device) + torch.arange(side, device=device)
            for n in (height, width)
        )
        return frames[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None]]

    def forward(self, frames: Tensor, labels: Tensor | None = None) -> Tensor:
        x = self._crop(frames).permute(0, 3, 1, 2).float() / 255
        views = {
            "rgb": lambda: (x - self.mean) / self.deviation,
            "wavelet": lambda: _wavelet(x),
            "fourier": lambda: _fourier(x, self.tuning.fused),
        }
        images = [views[name]().contiguous(memory_format=self.tuning.memory_format) for name in self.config.views]
        features = [network(image) for network, image in zip(self.networks, images)]
        if labels is None:
            return torch.stack(features, 1)
        logits = (head(F.dropout(f, self.config.dropout)) for head, f in zip(self.heads, features))
        return torch.stack([F.cross_entropy(z, labels) for z in logits]).sum()


class Jpegs(torch.utils.data.Dataset):
    """The frames and labels in some recordings' folders."""

    def __init__(self, folders: list[Path]) -> None:
        self.files = [file for folder in folders for file in sorted(folder.glob("*.jpg"))]
        self.labels = np.concatenate([np.load(folder / "tables.npz")["labels"] for folder in folders]).astype(int)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, i: int) -> tuple[Tensor, int]:
        return torch.from_numpy(np.array(Image.open(self.files[i]))), self.labels[i]

    def loader(self, batch: int, steps: int | None = None) -> torch.utils.data.DataLoader:
        """`steps` shuffled batches, or else every frame in order."""
        sampler = steps and torch.utils.data.RandomSampler(self, num_samples=steps * batch)
        return torch.utils.data.DataLoader(self, batch, sampler=sampler, num_workers=CORES, pin_memory=CUDA)
