"""Early recognition on PyG. As research code does, it builds a graph for each prefix, and PyG batches them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import PointTransformerConv, global_max_pool

from benchmarks.peers.frames import CLASSES
from benchmarks.peers.tuning import DEVICE


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _graphs(batch: int, span: int, people: int, frames: list[int]) -> list[Tensor]:
    """For graphs of the first `frames` of each instance's segment: the nodes' rows, the edges, and the owners."""
    rows, edges, owners, count = [], [], [], 0
    for number, (instance, size) in enumerate((i, n * people) for i in range(batch) for n in frames):
        nodes = torch.arange(max(size, 1))
        rows.append(nodes + instance * span * people if size else torch.tensor([batch * span * people]))
        edges.append(count + torch.cartesian_prod(nodes, nodes).reshape(-1, 2).T.flip(0))
        owners.append(torch.full_like(nodes, number))
        count += len(nodes)
    return [torch.cat(parts, -1).to(DEVICE) for parts in (rows, edges, owners)]


class Stream(nn.Module):
    def __init__(self, c: Any, features: int) -> None:
        super().__init__()
        self.embed, self.locate = nn.Linear(features, c.width), nn.Linear(3, c.width)
        self.layers = nn.ModuleList(
            PointTransformerConv(c.width, c.width, _mlp(3, c.hidden, c.width), _mlp(c.width, c.hidden, c.width), False)
            for _ in range(c.layers)
        )
        self.mixes = nn.ModuleList(nn.Linear(c.width, c.width) for _ in range(c.layers))

    def forward(self, nodes: Tensor, places: Tensor, graphs: list[Tensor], count: int, shared: bool) -> Tensor:
        """The last row of `nodes` and `places` is the dummy's."""
        rows, edges, owners = graphs
        x = F.relu((self.embed(nodes)[rows] if shared else self.embed(nodes[rows])) + self.locate(4 * places[rows] - 2))
        for layer, mix in zip(self.layers, self.mixes):
            x = x + F.relu(mix(layer(x, places[rows], edges)))
        return global_max_pool(x, owners, count)


class Points(nn.Module):
    """Features and places of (instance, step, person), and a label for each instance, to the loss on all prefixes.

    If `shared`, it embeds each person once and builds each distinct graph once, as jaxsurg does.
    """

    def __init__(self, config: Any, steps: int, people: int, features: int, shared: bool) -> None:
        super().__init__()
        c, batch, span = config.model, config.training.batch, steps // config.model.segments
        self.streams, self.shared = nn.ModuleList(Stream(c, features) for _ in range(c.segments)), shared
        self.head = nn.Sequential(nn.LayerNorm(c.segments * c.width), _mlp(c.segments * c.width, c.hidden, CLASSES))
        seen = [(torch.arange(1, steps + 1) - i * span).clamp(0, span) for i in range(c.segments)]
        self.built = [list(range(span + 1)) if shared else frames.tolist() for frames in seen]
        self.graphs = [_graphs(batch, span, people, each) for each in self.built]
        self.seen = [x.to(DEVICE) for x in seen]

    def forward(self, features: Tensor, places: Tensor, labels: Tensor) -> Tensor:
        features, vectors = F.layer_norm(features.float(), features.shape[3:]) / features.shape[3] ** 0.5, []
        parts = zip(*(x.chunk(len(self.streams), 1) for x in (features, places)))
        for stream, part, graphs, built, seen in zip(self.streams, parts, self.graphs, self.built, self.seen):
            rows = (F.pad(x.flatten(0, 2), (0, 0, 0, 1)) for x in part)
            pooled = stream(*rows, graphs, len(labels) * len(built), self.shared).unflatten(0, (len(labels), -1))
            vectors.append(pooled[:, seen] if self.shared else pooled)
        logits = self.head(torch.cat(vectors, 2))
        return F.cross_entropy(logits.flatten(0, 1), labels.repeat_interleave(logits.shape[1]))
