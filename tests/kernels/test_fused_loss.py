from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.errors import UrchinError
from urchin.losses.exact import token_losses
from urchin.losses.fused import fused_token_losses
from urchin.models import DenseHead


def example(tokens, vocab, width, bias=True):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return jnp.asarray(rng.standard_normal(shape, np.float32))

    head = DenseHead(normal(vocab, width), normal(vocab) if bias else None)
    return head, normal(tokens, width), jnp.asarray(rng.integers(vocab, size=tokens))


def losses_and_gradients(loss, head, features, targets):
    losses, pull_back = jax.vjp(lambda head, features: loss(head, features, targets), head, features)
    return losses, pull_back(jnp.cos(jnp.arange(len(targets), dtype=losses.dtype)))


def both(*arguments):
    losses = partial(fused_token_losses, interpret=True), token_losses
    return [jax.jit(partial(losses_and_gradients, loss))(*arguments) for loss in losses]


@pytest.mark.parametrize("shape", [(70, 150, 20, True), (3, 5, 300, False)])
def test_losses_and_gradients_are_the_exact_ones_at_sizes_that_fill_no_tile(shape, assert_close):
    assert_close(*both(*example(*shape)))


def test_huge_logits_and_a_whole_tile_of_forbidden_tokens_stay_finite(assert_close):
    head, features, targets = example(70, 150, 20)
    head = DenseHead(head.weight, (head.bias + 90).at[:64].set(-jnp.inf))  # exp(90) overflows float32
    assert_close(*both(head, features, jnp.maximum(targets, 64)))


@pytest.mark.parametrize("precision", ["highest", "default"])
def test_all_three_kernels_lower_for_cuda(precision, cuda_kernels):
    loss = partial(fused_token_losses, precision=precision)
    assert len(cuda_kernels(partial(losses_and_gradients, loss), *example(100, 1000, 128))) == 3


def test_a_head_too_wide_for_the_chip_is_refused():
    with pytest.raises(UrchinError, match="512 features on chip, not 513"):
        fused_token_losses(*example(2, 2, 513))
