"""Check the Pallas kernels against the ordinary path on a GPU, then measure both. It needs no data and no Grain."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from benchmarks.learners import jax_learner
from benchmarks.report import figure_table, table
from benchmarks.results import Work, rates
from benchmarks.workloads import Size, library_core, region_passes
from urchin.cli import run_command
from urchin.dynamics import Mode, Parallel, Region, Serial
from urchin.dynamics.fused import Fused
from urchin.errors import UrchinError
from urchin.experiments.presets import PRESETS
from urchin.losses.cross_entropy import cross_entropy
from urchin.losses.exact import token_losses
from urchin.losses.sampling import RivalSampler
from urchin.models import Urchin

TOLERANCE = 1e-3
"""Of an array's largest entry. Rounding stays far below it, and a wrong term or a flipped spike far above."""


def disagreement(found: PyTree, expected: PyTree) -> float:
    """The largest error in any array, as a share of that array's largest entry. NaN if either holds one."""
    pairs = zip(*(map(np.float64, jax.tree.leaves(tree)) for tree in (found, expected)), strict=True)
    return float(np.max([np.abs(a - b).max() / max(np.abs(b).max(), 1e-30) for a, b in pairs]))


def check_mode(region: Region, interpret: bool) -> float:
    """The fused mode's disagreement with the serial one, in values and gradients, with padding and resets."""
    # Rounding at a threshold could part the modes, so this is kept to a few short sequences.
    rng, shape = np.random.default_rng(0), (17, 12)
    valid, reset = rng.random(shape) < 0.9, rng.random(shape) < 0.1

    def run(mode: Mode, inputs: tuple[Region, Array]) -> tuple[Array, PyTree]:
        region, drive = inputs
        state, activity = jax.vmap(partial(mode, region, region.rest()))(drive, valid, reset)
        return jnp.square(activity.voltage).mean() + activity.spikes.mean(), (state, activity)

    inputs = region, jnp.asarray(rng.standard_normal((*shape, _currents(region)), np.float32))
    modes = Fused(interpret), Serial()
    return disagreement(*(eqx.filter_jit(eqx.filter_grad(partial(run, mode), has_aux=True))(inputs) for mode in modes))


def scoring(size: Size, modes: dict[str, Mode]) -> Iterator[tuple[str, Work]]:
    """One text at batch 1, as the paper measures it."""
    model, (tokens, targets) = size.model(), (jnp.asarray(ids[0]) for ids in size.text())
    heads = {"all logits": lambda head, features, _: head(features), "exact loss": token_losses}

    @partial(jax.jit, static_argnums=(0, 1))
    def score(mode: Mode, head: Callable[..., Array], model: Urchin, tokens: Array, targets: Array) -> Array:
        return head(model.head, model(model.rest(), tokens, mode=mode)[1], targets)

    for mode_name, mode in modes.items():
        for head_name, head in heads.items():
            yield f"{mode_name}, {head_name}", Work(partial(score, mode, head, model, tokens, targets), size.length)


def training(size: Size, modes: dict[str, Mode]) -> Iterator[tuple[str, Work]]:
    """Whole steps with AdamW and no regularisers, on one batch and one draw of rivals that are on the device."""
    rivals = RivalSampler(size.counts(), 1024)(jax.random.key(0), size.text()[0].reshape(1, -1))
    weight = jnp.full(size.tokens, 1 / size.tokens)
    losses = {
        "sampled loss": partial(cross_entropy, weight=weight, rivals=rivals, products="bfloat16"),
        "exact loss": partial(cross_entropy, weight=weight, products="bfloat16"),
    }

    def objective(mode: Mode, loss: Callable[..., Array], model: Urchin, tokens: Array, targets: Array) -> Array:
        features = jax.vmap(lambda row: model(model.rest(), row, mode=mode)[1])(tokens)
        return loss(model.head, features.reshape(size.tokens, -1), targets.ravel())

    for mode_name, mode in modes.items():
        for loss_name, loss in losses.items():
            learner = jax_learner(partial(objective, mode, loss), size.model(), optax.adamw(1e-3))
            yield f"{mode_name}, {loss_name}", Work(partial(learner.train, *map(jnp.asarray, size.text())), size.tokens)


def main(*, interpret: bool = False) -> None:
    """Check the Pallas kernels against the ordinary path on a GPU, then measure both.

    Args:
        interpret: Emulate the kernels at a tiny size, to check this command without a GPU.
    """
    device = jax.devices()[0]
    if device.platform != "gpu" and not interpret:
        raise UrchinError("JAX sees no GPU. Install jax[cuda13], or add --interpret to check this command without one.")
    size, text, repeats = (Size(16, 64, 2, 8), 8, 1) if interpret else (Size(128, 16384, 256, 128), 2048, 7)
    print(f"{device.device_kind}, JAX {jax.__version__}" + (", emulated: the speeds mean nothing" * interpret))

    flagship = PRESETS["flagship"].model.build(jax.random.key(0)).regions
    regions = {"fused mode": size.region()} | {f"flagship's region {i + 1}": each for i, each in enumerate(flagship)}
    errors = {name: _attempt(name, partial(check_mode, region, interpret)) for name, region in regions.items()}
    passed = {name for name, error in errors.items() if error <= TOLERANCE}
    rows = [(name, f"{error:.1e}", "passed" if name in passed else "FAILED") for name, error in errors.items()]
    _show("Checks", table(("Kernel", "Largest relative error", ""), rows))

    modes = {"serial": Serial()} | ({"fused": Fused(interpret)} if "fused mode" in passed else {})
    cores = {name: Work(library_core(size, mode), size.tokens) for name, mode in (modes | _parallel(13)).items()}
    _show(f"The core alone, forward and backward: {size}", figure_table(rates("core", cores, repeats)))
    for name, region in list(regions.items())[1:]:
        both = {"serial": Serial()} | ({"fused": Fused(interpret)} if name in passed else {})
        drive = np.random.default_rng(0).standard_normal((size.length, size.batch, _currents(region)), np.float32)
        cores = {each: Work(region_passes(region, mode, drive), size.tokens) for each, mode in both.items()}
        _show(f"The same for the {name}", figure_table(rates("core", cores, repeats)))
    one_text = size._replace(batch=1, length=text)
    scoring_modes = modes | _parallel(24) | {"parallel until settled": Parallel()}
    scored = rates("scoring", dict(scoring(one_text, scoring_modes)), repeats)
    _show(f"Scoring: {one_text}", figure_table(scored))
    trained = rates("training", dict(training(size, modes)), repeats)
    _show(f"Training: {size}", figure_table(trained))
    if failed := sorted(errors.keys() - passed):
        raise UrchinError(f"The {' and the '.join(failed)} failed on this device. Use the ordinary path here.")


def _attempt(name: str, check: Callable[[], float]) -> float:
    """A kernel that does not compile fails its check, and the ordinary path is still measured."""
    try:
        return check()
    except Exception as error:
        print(f"The {name} did not run: {error}", file=sys.stderr)
        return np.nan


def _currents(region: Region) -> int:
    return region.rest().spikes.shape[-1] * region.neuron.inputs_per_neuron


def _parallel(sweeps: int) -> dict[str, Mode]:
    return {f"parallel with {sweeps} sweeps": Parallel(sweeps)}


def _show(title: str, body: str) -> None:
    print(f"\n## {title}\n\n{body}", flush=True)


if __name__ == "__main__":
    run_command(main)
