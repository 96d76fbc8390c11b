"""SpikeGPT's training speed against a plain PyTorch version of the same equations, eager and compiled.

    python -m benchmarks.spikegpt [--vocab-size V] [--width D] [--depth L]

All three start from the same weights and take whole steps: loss, gradient, clipping and AdamW. As in the preset, the
head's products are in bfloat16 and the rest in float32. The compiled version compiles everything but the two loops
over tokens, whose bodies it compiles; unrolled, they take too long.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import measure
from urchin.data.batches import Batch
from urchin.models import SpikeGPTConfig
from urchin.training import ObjectiveConfig, OptimiserConfig, TrainState, make_step
from urchin.training.loop import compile_steps, stack_batches

Weights = dict[str, Tensor]
RATE = 1e-3
STEPS = 3
"""In a timed call. The training loop groups its steps likewise."""


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return (x >= 0).float()

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:
        return gradient / (1 + (math.pi * ctx.saved_tensors[0]) ** 2)


def norm(w: Weights, name: str, x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], w[f"{name}.scale"], w[f"{name}.bias"])


def blend(share: Tensor, x: Tensor) -> Tensor:
    return share * x + (1 - share) * functional.pad(x, (0, 0, 1, -1))


def embed(w: Weights, tokens: Tensor) -> Tensor:
    return norm(w, "first_norm", Spike.apply(functional.embedding(tokens, w["embedding"])))


def project(w: Weights, x: Tensor) -> list[Tensor]:
    x = norm(w, "mixer_norm", x)
    return [blend(w[f"mixer.share_{name}"], x) @ w[f"mixer.{name}.weight"] for name in ("key", "value", "gate")]


def average_step(a: Tensor, b: Tensor, p: Tensor, k: Tensor, v: Tensor, decay: Tensor, bonus: Tensor) -> list[Tensor]:
    top = torch.maximum(p, bonus + k).detach()
    old, new = torch.exp(p - top), torch.exp(bonus + k - top)
    average = (old * a + new * v) / (old * b + new)
    top = torch.maximum(p - decay, k).detach()
    old, new = torch.exp(p - decay - top), torch.exp(k - top)
    return [old * a + new * v, old * b + new, top, average]


def neuron_step(membrane: Tensor, current: Tensor) -> tuple[Tensor, Tensor]:
    voltage = 0.5 * membrane + current
    spikes = Spike.apply(voltage - 1)
    return voltage * (1 - spikes), spikes


def channel_mix(w: Weights, x: Tensor) -> Tensor:
    x = norm(w, "channel_norm", x)
    hidden = torch.relu(blend(w["channels.share_key"], x) @ w["channels.up.weight"]) ** 2
    gate = torch.sigmoid(blend(w["channels.share_gate"], x) @ w["channels.gate.weight"])
    return gate * (hidden @ w["channels.down.weight"])


def head_loss(w: Weights, x: Tensor, targets: Tensor) -> Tensor:
    logits = norm(w, "last_norm", x).bfloat16() @ w["head.weight"].bfloat16().T
    return functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def torch_trainer(arrays: dict[str, np.ndarray], depth: int, batch: Batch, wrap: Callable) -> Callable[[int], float]:
    """So many steps of training, with each piece passed through `wrap`."""
    outer = {name: torch.tensor(x, requires_grad=True) for name, x in arrays.items() if not name.startswith("blocks.")}
    stacked = {name.removeprefix("blocks."): x for name, x in arrays.items() if name not in outer}
    layers = [{name: torch.tensor(x[n], requires_grad=True) for name, x in stacked.items()} for n in range(depth)]
    parameters = [x for weights in (outer, *layers) for x in weights.values()]
    optimiser = torch.optim.AdamW(parameters, RATE, (0.9, 0.99), weight_decay=0.01, fused=True)
    pieces = map(wrap, (embed, project, average_step, neuron_step, channel_mix, head_loss))
    embed_, project_, average_step_, neuron_step_, channel_mix_, head_loss_ = pieces
    tokens, targets = torch.tensor(batch.tokens).long(), torch.tensor(batch.targets).long()

    def fire(currents: Tensor) -> Tensor:
        membrane, fired = torch.zeros_like(currents[:, 0], requires_grad=True), []
        for current in currents.unbind(1):
            membrane, spikes = neuron_step_(membrane, current)
            fired.append(spikes)
        return torch.stack(fired, 1)

    def time_mix(w: Weights, x: Tensor) -> Tensor:
        keys, values, gate = project_(w, x)
        a, b = (torch.zeros_like(keys[:, 0], requires_grad=True) for _ in range(2))
        p, decay, averages = torch.full_like(a, -1e38), w["mixer.log_decay"].exp(), []
        for k, v in zip(keys.unbind(1), values.unbind(1), strict=True):
            a, b, p, average = average_step_(a, b, p, k, v, decay, w["mixer.bonus"])
            averages.append(average)
        return (torch.sigmoid(gate) * torch.stack(averages, 1)) @ w["mixer.out.weight"]

    def step() -> float:
        x = embed_(outer, tokens)
        for w in layers:
            x = x + fire(time_mix(w, x))
            x = x + fire(channel_mix_(w, x))
        loss = head_loss_(outer, x, targets)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        return loss.item()

    return lambda count: [step() for _ in range(count)][-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"vocab-size": 16384, "width": 112, "depth": 3, "batch-size": 32, "length": 128}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    args = parser.parse_args()

    text = np.random.default_rng(0).integers(args.vocab_size, size=(args.batch_size, args.length + 1), dtype=np.int32)
    shape = (args.batch_size, args.length)
    batch = Batch(text[:, :-1], text[:, 1:], np.zeros(shape, bool), np.ones(shape, np.float32))
    config = SpikeGPTConfig(vocab_size=args.vocab_size, width=args.width, depth=args.depth)
    # A new model is silent. Larger weights make its neurons fire, so that equal losses show equal equations.
    model = jax.jit(lambda key: jax.tree.map(lambda x: x * 10 if x.ndim == 3 else x, config.build(key)))(
        jax.random.key(0)
    )
    leaves = jax.tree.leaves_with_path(model)
    arrays = {jax.tree_util.keystr(path, simple=True, separator="."): np.array(x) for path, x in leaves}

    optimiser = OptimiserConfig(rate=RATE, decay_vectors=True, warmup_steps=1, final=1.0).build(1000)
    objective = ObjectiveConfig(products="bfloat16").build(np.ones(args.vocab_size))
    advance, group = compile_steps(make_step(objective, optimiser)), jax.device_put(stack_batches([batch]))
    state = TrainState.new(model, optimiser, jax.random.key(0))

    def urchin_steps(count: int) -> float:
        nonlocal state
        state, metrics, _ = advance(state, group, count)
        return float(metrics["objective"])

    steps = {
        "urchin": urchin_steps,
        "PyTorch, eager": torch_trainer(arrays, args.depth, batch, lambda piece: piece),
        "PyTorch, compiled": torch_trainer(arrays, args.depth, batch, torch.compile),
    }
    losses = {name: [step(1) for _ in range(2)] for name, step in steps.items()}
    for found in losses.values():  # the second loss also checks the gradient; rounding flips a few spikes
        np.testing.assert_allclose(found, losses["urchin"], atol=2e-3)
    timings = measure({name: partial(step, STEPS) for name, step in steps.items()}, repeats=5)
    for name, timing in timings.items():
        speed, ratio = STEPS * math.prod(shape) / timing.median, timing.median / timings["urchin"].median
        print(f"{name:18} {speed:7,.0f} tokens/s, {ratio:.2f} x the time, losses {np.round(losses[name], 4)}")


if __name__ == "__main__":
    main()
