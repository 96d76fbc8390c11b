import equinox as eqx
import jax
import numpy as np
import pytest

from benchmarks import paper_method
from urchin.dynamics import Parallel, RegionConfig, Serial
from urchin.losses.exact import token_losses
from urchin.models import UrchinConfig


@pytest.mark.parametrize(
    ("voltage", "mode"), [(paper_method.swept_voltage, Parallel(sweeps=13)), (paper_method.scanned_voltage, Serial())]
)
def test_a_baseline_has_the_loss_and_gradient_of_its_mode(voltage, mode):
    model = UrchinConfig(vocab_size=32, region=RegionConfig(neurons=16)).build(jax.random.key(0))
    tokens, targets = jax.random.randint(jax.random.key(1), (2, 24), 0, 32)

    def ours(model):
        return token_losses(model.head, model(model.rest(), tokens, mode=mode)[1], targets).mean()

    def baseline(model):
        return paper_method.dense_losses(paper_method.weights_of(model), tokens, targets, voltage).mean()

    expected, found = (jax.tree.leaves(eqx.filter_jit(eqx.filter_value_and_grad(f))(model)) for f in (ours, baseline))
    for a, b in zip(found, expected, strict=True):
        # Only rounding differs. One flipped spike would move the gradient by far more.
        assert np.abs(a - b).max() < 1e-3 * np.abs(b).max()
