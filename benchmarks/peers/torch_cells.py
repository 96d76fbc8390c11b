"""snnTorch, SpikingJelly and a GRU in PyTorch. The core's settings and the loss's are raced separately."""

from collections.abc import Callable
from functools import cache, partial

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from benchmarks.learners import Learner
from benchmarks.paper_method import Core, Weights, weights_of
from benchmarks.peers import Peer
from benchmarks.timing import Call, fastest
from benchmarks.workloads import Size
from urchin.training import OptimiserConfig
from urchin.training.machine import cores, fastest_precision

Tensors = tuple[Tensor, ...]


class Loop(nn.Module):
    """A cell in a Python loop over [time, batch, n]. Its first variable is its output.

    Only the step is ever compiled: `torch.compile` would unroll the loop, which takes minutes.
    """

    variables: int
    step: Callable[..., Tensors]

    def constants(self) -> Tensors:
        """What need not be computed at every token."""
        return ()

    def forward(self, drive: Tensor) -> Tensor:
        # A start that looks like any later state spares a second compilation.
        state = [torch.zeros_like(drive[0], requires_grad=True) for _ in range(self.variables)]
        constants, outputs = self.constants(), []
        for current in drive:
            state = self.step(current, *state, *constants)
            outputs.append(state[0])
        return torch.stack(outputs)


class UrchinCell(Loop):
    """URCHIN's equations around a library's spike function."""

    variables = 4

    def __init__(self, core: Core, spike: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.lateral, self.tau_exc, self.tau_ref, self.threshold, self.w_reset = map(_parameter, core)
        self.spike = spike

    def constants(self) -> Tensors:
        return 0.99 * self.tau_exc.sigmoid(), 0.99 * self.tau_ref.sigmoid()

    def step(
        self, drive: Tensor, _: Tensor, exc: Tensor, res: Tensor, spikes: Tensor, a_exc: Tensor, a_ref: Tensor
    ) -> Tensors:
        exc = a_exc * exc + functional.softplus(torch.addmm(drive, spikes, self.lateral))
        res = a_ref * res + functional.softplus(self.w_reset * self.spike(exc - self.threshold))
        voltage = exc - res
        return voltage, exc, res, self.spike(voltage - self.threshold)


class SnnTorchCell(Loop):
    """snnTorch's recurrent LIF."""

    variables = 2

    def __init__(self, neurons: int) -> None:
        import snntorch

        super().__init__()
        self.neuron = snntorch.RLeaky(torch.full((neurons,), 0.5), linear_features=neurons, learn_beta=True)

    def step(self, drive: Tensor, spikes: Tensor, voltage: Tensor) -> Tensors:
        return self.neuron(drive, spikes, voltage)


class SpikingJellyCell(Loop):
    """SpikingJelly's LIF, with lateral weights."""

    variables = 2

    def __init__(self, neurons: int) -> None:
        from spikingjelly.activation_based.neuron import LIFNode

        super().__init__()
        self.neuron, self.lateral = LIFNode(decay_input=False, v_reset=None), nn.Linear(neurons, neurons, bias=False)

    def step(self, drive: Tensor, spikes: Tensor, voltage: Tensor) -> Tensors:
        outputs, state = self.neuron.single_step_functional_forward((drive + self.lateral(spikes),), (voltage,))
        return outputs[0], state[0]


class GRU(nn.Module):
    """PyTorch's own GRU, which loops in C++."""

    def __init__(self, neurons: int) -> None:
        super().__init__()
        self.layer = nn.GRU(neurons, neurons)

    def forward(self, drive: Tensor) -> Tensor:
        return self.layer(drive)[0]


def core(peer: Peer, size: Size, compiling: bool) -> tuple[Call, str]:
    """Forward and backward through the core alone."""
    setting = _best_core(peer, size, compiling)
    return _core_call(peer, size, setting), setting


def learner(
    peer: Peer, size: Size, compiling: bool, weights: Weights, optimiser: OptimiserConfig, steps: int
) -> tuple[Learner, str]:
    """The whole model, starting from `weights`."""
    core_setting, loss_setting = _best_core(peer, size, compiling), _best_loss(size, compiling)
    cell, training_loss = _cell(peer, weights.core, core_setting), _losses(compiling)[loss_setting]
    embedding, head, bias = map(_parameter, (weights.embedding, weights.head, weights.bias))
    parameters = [embedding, head, bias, *cell.parameters()]
    groups = [
        {"params": [part for part in parameters if part.ndim > 1], "weight_decay": optimiser.weight_decay},
        {"params": [part for part in parameters if part.ndim == 1], "weight_decay": 0},
    ]
    adam = torch.optim.AdamW(groups, 1.0, (optimiser.beta1, optimiser.beta2), fused=True)
    schedule = follow_schedule(adam, optimiser, steps)

    def loss(head_loss: Callable[..., Tensor], tokens: np.ndarray, targets: np.ndarray) -> Tensor:
        drive = functional.layer_norm(functional.embedding(torch.tensor(tokens.T), embedding), (size.neurons,))
        return head_loss(cell(drive).flatten(0, 1), head, bias, torch.tensor(targets.T).flatten().long())

    def train(tokens: np.ndarray, targets: np.ndarray) -> None:
        adam.zero_grad()
        loss(training_loss, tokens, targets).backward()
        if optimiser.clip is not None:
            nn.utils.clip_grad_norm_(parameters, optimiser.clip)
        adam.step()
        schedule.step()

    settings = f"{core_setting} core, {loss_setting} loss, fused AdamW"
    return Learner(train, lambda *batch: loss(_dense, *batch).item()), settings


def follow_schedule(follower: torch.optim.Optimizer, config: OptimiserConfig, steps: int) -> LambdaLR:
    """The library's schedule, read off its optimiser: under a constant gradient, Adam moves by the learning rate."""
    optimiser, zero = config.build(steps), jnp.zeros(())
    moves = lax.scan(lambda state, _: optimiser.update(zero - 1, state, zero)[::-1], optimiser.init(zero), length=steps)
    rates = moves[1].tolist()
    return LambdaLR(follower, lambda step: rates[min(step, steps - 1)])


def _parameter(values: object) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.array(values)))


def _spike(package: str) -> Callable[[Tensor], Tensor]:
    """Each library's own form of the slope 1 / (1 + 4|x|)^2."""
    if package == "snntorch":
        from snntorch.surrogate import fast_sigmoid

        return fast_sigmoid(slope=4)
    from spikingjelly.activation_based.surrogate import SuperSpike

    surrogate = SuperSpike(alpha=0.25)
    return lambda x: surrogate(4 * x)


def _cell(peer: Peer, core: Core, setting: str) -> nn.Module:
    torch.set_num_threads(cores())
    torch.manual_seed(0)
    stock = {"snntorch": SnnTorchCell, "spikingjelly": SpikingJellyCell, "torch": GRU}[peer.package]
    cell = UrchinCell(core, _spike(peer.package)) if peer.same_equations else stock(len(core.threshold))
    if setting == "compiled":
        cell.step = torch.compile(cell.step, dynamic=False)
    return cell


def _core_call(peer: Peer, size: Size, setting: str) -> Call:
    cell = _cell(peer, weights_of(size._replace(vocab=1).model()).core, setting)
    inputs = [_parameter(size.drive().swapaxes(0, 1).copy()), *cell.parameters()]
    return lambda: torch.autograd.grad(cell(inputs[0]).square().mean(), inputs)


@cache
def _best_core(peer: Peer, size: Size, compiling: bool) -> str:
    settings = ("eager", "compiled") if compiling and peer.package != "torch" else ("eager",)
    return fastest({setting: _core_call(peer, size, setting) for setting in settings})


def _dense(features: Tensor, head: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(features, head, bias), targets)


def _autocast(features: Tensor, head: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        return _dense(features, head, bias, targets)


def _chunked(dtype: torch.dtype, features: Tensor, head: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=256, chunking_method=None)
    return functional.linear_cross_entropy(
        features.to(dtype), head.to(dtype), targets, linear_bias=bias.to(dtype), options=options
    )


@cache
def _losses(compiling: bool) -> dict[str, Callable[..., Tensor]]:
    # Without the instructions for it, PyTorch takes minutes over one step in bfloat16.
    precision = fastest_precision()
    dense = _autocast if precision == "bfloat16" else _dense
    losses = {f"dense {precision}": dense, f"chunked {precision}": partial(_chunked, getattr(torch, precision))}
    return losses | ({f"compiled {precision}": torch.compile(dense, dynamic=False)} if compiling else {})


@cache
def _best_loss(size: Size, compiling: bool) -> str:
    head, targets = size.model().head, torch.tensor(size.text()[1]).flatten().long()
    inputs = tuple(map(_parameter, (size.drive().reshape(size.tokens, -1), head.weight, head.bias)))
    calls = {
        name: lambda loss=loss: torch.autograd.grad(loss(*inputs, targets), inputs)
        for name, loss in _losses(compiling).items()
    }
    return fastest(calls)
