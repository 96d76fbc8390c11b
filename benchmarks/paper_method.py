"""The baselines: URCHIN's equations in plain JAX, as the paper trains them and as anyone would first run them.

They share no computation with the library, so tuning the library cannot move them. Tests hold the two together.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from benchmarks.learners import Learner, jax_learner
from urchin.models import Urchin

TRAINING_SWEEPS = 13


class Core(NamedTuple):
    """The region's parameters. `lateral` is signed."""

    lateral: Array
    tau_exc: Array
    tau_ref: Array
    threshold: Array
    w_reset: Array


class Weights(NamedTuple):
    """The whole model's parameters."""

    embedding: Array
    core: Core
    head: Array
    bias: Array


def weights_of(model: Urchin) -> Weights:
    """A copy of the parameters of a model with LIF neurons, a delay of one, a gain of one and a dense head."""
    lif = model.region.neuron
    core = Core(model.region.weights, lif.tau_exc, lif.tau_ref, lif.threshold, lif.w_reset)
    weights = Weights(model.embedding, core, model.head.weight, model.head.bias)
    return jax.tree.map(lambda x: jnp.array(x, jnp.float32), weights)


@jax.custom_jvp
def _spike(x: Array) -> Array:
    return (x > 0).astype(x.dtype)


_spike.defjvps(lambda tangent, _, x: tangent / (1 + 4 * jnp.abs(x)) ** 2)


def respond(
    core: Core,
    current: Array,
    solve_exc: Callable[[Array, Array], Array],
    solve_res: Callable[[Array, Array], Array],
    spike: Callable[[Array], Array] = _spike,
) -> tuple[Array, Array, Array]:
    """The two voltages and the spikes, given a way to solve each leaky recurrence."""
    exc = solve_exc(0.99 * jax.nn.sigmoid(core.tau_exc), jax.nn.softplus(current))
    crossed = spike(exc - core.threshold)
    res = solve_res(0.99 * jax.nn.sigmoid(core.tau_ref), jax.nn.softplus(core.w_reset * crossed))
    return exc, res, spike(exc - res - core.threshold)


def log_domain_scan(decay: Float[Array, " n"], drive: Float[Array, "time n"]) -> Float[Array, "time n"]:
    """x_t = decay x_{t-1} + drive_t from zero, as a prefix scan over logarithms. The drive must be positive."""

    def then(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return early[0] + late[0], jnp.logaddexp(late[0] + early[1], late[1])

    return jnp.exp(lax.associative_scan(then, (jnp.broadcast_to(jnp.log(decay), drive.shape), jnp.log(drive)))[1])


def swept_voltage(core: Core, drive: Float[Array, "time n"], sweeps: int = TRAINING_SWEEPS) -> Float[Array, "time n"]:
    """The paper's parallel mode, from rest."""

    def sweep(before: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        arriving = jnp.pad(before[0][:-1], ((1, 0), (0, 0)))
        exc, res, spikes = respond(core, drive + arriving @ core.lateral, log_domain_scan, log_domain_scan)
        return (spikes, exc - res), None

    return lax.scan(sweep, (jnp.zeros_like(drive),) * 2, length=sweeps)[0][1]


def step(
    core: Core, state: tuple[Array, Array, Array], drive: Array, spike: Callable[[Array], Array] = _spike
) -> tuple[tuple[Array, Array, Array], Array]:
    """One token: the new (exc, res, spikes) and the membrane voltage."""
    exc, res, spikes = state
    state = respond(core, drive + spikes @ core.lateral, lambda a, u: a * exc + u, lambda a, u: a * res + u, spike)
    return state, state[0] - state[1]


def scanned_voltage(core: Core, drive: Float[Array, "time n"]) -> Float[Array, "time n"]:
    """A plain serial scan, from rest."""
    return lax.scan(lambda state, x: step(core, state, x), (jnp.zeros_like(drive[0]),) * 3, drive)[1]


def dense_losses(
    weights: Weights,
    tokens: Integer[Array, " time"],
    targets: Integer[Array, " time"],
    voltage: Callable[..., Array] = swept_voltage,
) -> Float[Array, " time"]:
    """-ln p(target) at each token, from all the logits at once."""
    features = voltage(weights.core, jax.nn.standardize(weights.embedding[tokens]))
    return optax.softmax_cross_entropy_with_integer_labels(features @ weights.head.T + weights.bias, targets)


def plain_sample(weights: Weights, key: PRNGKeyArray, length: int) -> Integer[Array, " length"]:
    """Generate with a plain scan and `jax.random.categorical`."""

    def one(carry: tuple[tuple[Array, Array, Array], Array], key: Array) -> tuple[tuple, Array]:
        state, voltage = step(weights.core, carry[0], jax.nn.standardize(weights.embedding[carry[1]]))
        token = jax.random.categorical(key, weights.head @ voltage + weights.bias)
        return (state, token), token

    rest = (jnp.zeros_like(weights.core.threshold),) * 3
    return lax.scan(one, (rest, jnp.int32(0)), jax.random.split(key, length))[1]


def paper_learner(weights: Weights) -> Learner:
    """The paper's method: 13 log-domain sweeps, dense cross-entropy and plain AdamW. It consumes `weights`."""

    def loss(weights: Weights, tokens: Array, targets: Array) -> Array:
        return jax.vmap(dense_losses, (None, 0, 0))(weights, tokens, targets).mean()

    return jax_learner(loss, weights, optax.adamw(1e-3))
