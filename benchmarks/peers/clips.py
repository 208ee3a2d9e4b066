"""The modality study's backbones: PyTorchVideo's X3D-M and torchvision's ResNet-50. Neither is asked to augment."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from benchmarks.peers.frames import CLASSES, Jpegs
from benchmarks.peers.tuning import Tuning


class Clips(nn.Module):
    """uint8 clips and their labels to the loss."""

    def __init__(self, config: Any, tuning: Tuning) -> None:
        super().__init__()
        self.crop, self.flat = config.crop, config.backbone == "resnet50"
        if self.flat:
            self.network, self.layout = torchvision.models.resnet50(num_classes=CLASSES), tuning.memory_format
        else:
            from pytorchvideo.models.x3d import create_x3d

            sizes = {"input_clip_length": config.frames, "input_crop_size": config.crop}
            self.network = create_x3d(**sizes, model_num_class=CLASSES, head_activation=None)
            self.layout = (
                torch.channels_last_3d if tuning.fused and not tuning.channels_first else torch.contiguous_format
            )
        self.network.to(memory_format=self.layout)

    def forward(self, clips: Tensor, labels: Tensor) -> Tensor:
        top, left = ((side - self.crop) // 2 for side in clips.shape[2:4])
        x = (clips[:, :, top : top + self.crop, left : left + self.crop].permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225
        return F.cross_entropy(
            self.network((x[:, :, 0] if self.flat else x).contiguous(memory_format=self.layout)), labels
        )


class JpegClips(Jpegs):
    def __init__(self, folders: list[Path], length: int) -> None:
        super().__init__(folders)
        self.length = length

    def __getitem__(self, i: int) -> tuple[Tensor, int]:
        frame = super().__getitem__
        return torch.stack([frame(max(i - back, 0))[0] for back in reversed(range(self.length))]), self.labels[i]
