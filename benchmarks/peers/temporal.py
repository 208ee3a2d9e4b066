"""GRAD's second stage in PyTorch, on one sequence of (time, channel)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers.frames import CLASSES

COLUMNS = 14


def with_relative(config: Any, kinematics: Tensor) -> Tensor:
    """The kinematics that the encoders read. Time is the last axis but one."""
    if not config.relative_kinematics:
        return kinematics
    variance, mean = torch.var_mean(kinematics, -2, correction=0, keepdim=True)
    return torch.cat([kinematics, torch.asinh(2 * (kinematics - mean) * torch.rsqrt(variance + 1e-2)) / 1.2], -1)


class Conv(nn.Conv1d):
    """On (time, channel). The transposes are views, so a chain of these stays channels-first in memory."""

    def __init__(self, inputs: int, outputs: int, taps: int, as_product: bool, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, taps, padding=taps // 2 * dilation, dilation=dilation)
        self.as_product = as_product

    def forward(self, x: Tensor) -> Tensor:
        if not self.as_product:
            return super().forward(x.T).T
        (outputs, _, taps), dilation, steps = self.weight.shape, self.dilation[0], len(x)
        inner = min(taps, 8)
        outer, hop = -(-taps // inner), inner * dilation
        kernel = F.pad(self.weight, (0, outer * inner - taps)).unflatten(2, (outer, inner)).permute(2, 0, 3, 1)
        x = F.pad(x, (0, 0, taps // 2 * dilation, (outer * inner - 1 - taps // 2) * dilation))
        unfolded = torch.cat([x[i * dilation :][: steps + (outer - 1) * hop] for i in range(inner)], 1)
        groups = F.linear(unfolded, kernel.reshape(outer * outputs, -1)).split(outputs, 1)
        return sum((group[g * hop :][:steps] for g, group in enumerate(groups)), self.bias.to(groups[0].dtype))


class Dilated(nn.Module):
    def __init__(self, inputs: int, c: Any, layers: int, as_product: bool) -> None:
        super().__init__()
        self.input = Conv(inputs, c.width, 1, as_product)
        self.layers = nn.ModuleList(
            nn.Sequential(
                Conv(c.width, c.width, 3, as_product, 2**i),
                nn.ReLU(),
                Conv(c.width, c.width, 1, as_product),
                nn.Dropout(c.dropout),
            )
            for i in range(layers)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.input(x)
        for layer in self.layers:
            x = x + layer(x)
        return x


class EncoderDecoder(nn.Module):
    def __init__(self, inputs: int, c: Any, as_product: bool) -> None:
        super().__init__()
        widths = [inputs, *(halves * c.width // 2 for halves in (2, 3, 4, 3, 2, 2))]
        self.convs = nn.ModuleList(Conv(widths[i], widths[i + 1], c.kernel, as_product) for i in range(6))

    def forward(self, x: Tensor) -> Tensor:
        for i, conv in enumerate(self.convs):
            x = F.relu(conv(x.T.repeat_interleave(2, 1).T if i >= 3 else x))
            x = x / (x.amax(1, keepdim=True) + 1e-5)
            x = torch.maximum(x[::2], x[1::2]) if i < 3 else x
        return x


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.linear, self.dropout = nn.Linear(width, width, bias=False), nn.Dropout(dropout)
        self.attend = nn.Parameter(0.2 * torch.randn(heads, width // heads, 2))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        values = self.linear(x).unflatten(2, (len(self.attend), -1))
        sender, receiver = torch.einsum("tnhd,hds->sthn", values, self.attend)
        weights = self.dropout(F.leaky_relu(sender[:, :, None] + receiver[..., None], 0.2).softmax(3))
        return torch.einsum("thrs,tshd->trhd", weights, values).flatten(2) + self.bias


class Memory(nn.LSTM):
    """Apart from the rest, because cuDNN's LSTM can be neither compiled nor mapped over members."""

    def __init__(self, config: Any) -> None:
        super().__init__(COLUMNS * (1 + config.relative_kinematics), config.model.width)
        self.config = config
        self.bias_hh_l0.requires_grad_(False)  # PyTorch has the bias twice.

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(with_relative(self.config, x))[0]


class Temporal(nn.Module):
    """Everything but the LSTM. It returns the logits or, with labels, the sum of both players' losses."""

    def __init__(self, config: Any, channels: int, as_product: bool = False) -> None:
        super().__init__()
        self.config, c, views = config, config.model, len(config.frames.views)

        def tcn(inputs: int, layers: int) -> nn.Module:
            ed = c.encoder == "ed_tcn"
            return EncoderDecoder(inputs, c, as_product) if ed else Dilated(inputs, c, layers, as_product)

        def view() -> nn.Module:
            front = [nn.Linear(channels, c.projection), nn.ReLU()] if c.projection else []
            return nn.Sequential(*front, nn.Dropout(c.video_dropout), tcn(c.projection or channels, c.video_layers))

        self.views = nn.ModuleList(view() for _ in range(views))
        self.kinematics = tcn(COLUMNS * (1 + config.relative_kinematics), c.kinematics_layers)
        self.graph = nn.Sequential(
            Attention(c.width, c.graph.heads, c.graph.dropout), nn.ELU(), Attention(c.width, 1, c.graph.dropout)
        )
        self.direct, self.readout = (nn.Linear((views + 1) * c.width, c.width) for _ in range(2))
        self.refine = Dilated(c.width, c, c.refine_layers, as_product) if c.refine_layers else nn.Identity()
        self.heads = nn.ModuleList(nn.Linear(c.width, CLASSES) for _ in range(views + 2))
        self.discriminator = nn.Sequential(
            nn.Linear(c.width, 64), nn.LeakyReLU(0.2), nn.Linear(64, 16), nn.Tanh(), nn.Linear(16, 1)
        )

    def _classification(self, logits: Tensor, labels: Tensor) -> Tensor:
        c, log_p = self.config.loss, logits.float().log_softmax(1)
        log_true = log_p.gather(1, labels[:, None])
        loss = -((1 + c.calibration * log_true.exp()) * log_true).mean()
        if c.smoothing:
            loss = loss + c.smoothing * (log_p[1:] - log_p[:-1].detach()).square().clamp(max=16).mean()
        return loss

    def forward(self, features: Tensor, kinematics: Tensor, memory: Tensor, labels: Tensor | None = None) -> Tensor:
        c, loss, augment = self.config.model, self.config.loss, self.config.augment
        each = [view(x) for view, x in zip(self.views, features.unbind(1))]
        each.append((self.kinematics(with_relative(self.config, kinematics)) + memory) / 2)
        x = nodes = torch.stack(each, 1)
        if self.training and augment.hide_video:
            span = round(augment.hide_s * self.config.data.hz)
            shown = (torch.rand(len(x) // span + 1, 1, device=x.device) >= augment.hide_video).expand(-1, span)
            x = torch.cat([x[:, :-1] * shown.reshape(-1, 1, 1)[: len(x)], x[:, -1:]], 1)
        fused = c.alpha * self.direct(x.flatten(1)) + c.beta * self.readout(self.graph(x).flatten(1))
        logits = self.heads[-1](self.refine(fused))
        if labels is None:
            return logits
        total = self._classification(logits, labels)
        for i, node in enumerate(each if loss.branches else ()):
            share = loss.branches / (len(self.views) if i < len(self.views) else 1)
            total = total + share * self._classification(self.heads[i](node), labels)
        fixed = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        fooled = torch.func.functional_call(self.discriminator, fixed, (nodes[:, :-1],))
        judged = self.discriminator(nodes.detach())
        judge = F.softplus(judged[:, :-1]).sum(1).mean() + F.softplus(-judged[:, -1]).mean()
        return loss.gamma * total + 0.5 * loss.delta * F.softplus(-fooled).sum(1).mean() + 0.5 * judge


def optimiser_groups(config: Any, named: dict[str, Tensor], memories: list[Memory]) -> list[tuple[list[Tensor], Any]]:
    main = [p for name, p in named.items() if not name.startswith("discriminator")]
    main += [p for memory in memories for p in memory.parameters() if p.requires_grad]
    judge = [p for name, p in named.items() if name.startswith("discriminator")]
    return [(main, config.temporal.optimiser), (judge, config.temporal.adversary)]
