"""A Transformer of the flagship's size in PyTorch: pre-norm, rotary positions and a tied output layer."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.learners import Learner
from benchmarks.peers.torch_cells import follow_schedule
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.training.machine import cores, fastest_precision

_TWIN = PRESETS["tied_transformer"]
WIDTH, DEPTH, HEADS, OPTIMISER = _TWIN.model.width, _TWIN.model.depth, _TWIN.model.heads, _TWIN.optimiser


class Layer(nn.Module):
    """Causal attention, then a feed-forward layer. Together they have 13 WIDTH^2 weights."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.up, self.down = nn.Linear(WIDTH, 9 * WIDTH // 2, bias=False), nn.Linear(9 * WIDTH // 2, WIDTH, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(part: Tensor) -> Tensor:
            first, second = part.chunk(2, -1)
            return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

        queries, keys, values = self.qkv(self.norms[0](x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(rotate(queries), rotate(keys), values, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.norms[1](x)).relu().square())


class Transformer(nn.Module):
    """From tokens and targets to the mean exact loss. Its embedding and output bias start as the flagship's do."""

    def __init__(self, counts: np.ndarray, length: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.3 * torch.randn(len(counts), WIDTH) / WIDTH**0.5)
        self.bias = nn.Parameter(torch.tensor(np.log((counts + 1) / (counts + 1).sum()), dtype=torch.float32))
        self.layers, self.norm = nn.ModuleList(Layer() for _ in range(DEPTH)), nn.LayerNorm(WIDTH)
        half = WIDTH // HEADS // 2
        angle = torch.arange(length)[:, None] * 10000 ** -(torch.arange(half) / half)
        self.turn = angle.cos(), angle.sin()

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = functional.layer_norm(functional.embedding(tokens, self.embedding), (WIDTH,))
        for layer in self.layers:
            x = layer(x, *(part[: x.shape[1]] for part in self.turn))
        logits = functional.linear(self.norm(x), self.embedding, self.bias)
        return functional.cross_entropy(logits.flatten(0, 1), targets.ravel())


def learner(config: TrainConfig, counts: np.ndarray, steps: int, compiling: bool) -> tuple[Learner, str]:
    """It trains on the batches of `config`, with Muon and AdamW, at the precision that is faster here."""
    torch.set_num_threads(cores())
    torch.manual_seed(0)
    model, settings, precision = Transformer(counts, config.length), OPTIMISER, fastest_precision()
    compiled = torch.compile(model, dynamic=False, disable=not compiling)
    matrices = [part for part in model.layers.parameters() if part.ndim > 1]
    vectors = {"params": [part for part in model.parameters() if part.ndim == 1], "weight_decay": 0}
    adam = partial(torch.optim.AdamW, betas=(settings.beta1, settings.beta2), fused=True)
    optimisers = (
        adam([{"params": [model.embedding]}, vectors], 1.0, weight_decay=settings.weight_decay),
        torch.optim.Muon(matrices, settings.muon, settings.weight_decay / settings.muon),
    )
    schedules = [follow_schedule(optimiser, replace(settings, muon=None), steps) for optimiser in optimisers]

    def parts(*batch: np.ndarray) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(torch.from_numpy(ids.astype(np.int64)).chunk(config.accumulate) for ids in batch), strict=True)

    def train(tokens: np.ndarray, targets: np.ndarray) -> None:
        model.zero_grad()
        for part in parts(tokens, targets):
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                value = compiled(*part) / config.accumulate
            value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
        for each in (*optimisers, *schedules):
            each.step()

    @torch.no_grad()
    def loss(tokens: np.ndarray, targets: np.ndarray) -> float:
        return fmean(model(*part).item() for part in parts(tokens, targets))

    parameters = sum(part.numel() for part in model.parameters())
    return Learner(train, loss), f"{parameters:,} parameters, exact loss, {precision}"
