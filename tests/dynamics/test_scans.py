import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

from urchin.dynamics import Parallel, Serial
from urchin.dynamics.scans import masked_scan, scan_chunks, shift

TIME = 7
flags = st.none() | st.lists(st.booleans(), min_size=TIME, max_size=TIME).map(np.array)
seeded = hypothesis.settings(derandomize=True, deadline=None, database=None, max_examples=60)


def documents(valid, reset, history):
    """For each token and the one after the last, the valid tokens before it in its document."""
    seen = list(history)
    for token in range(TIME):
        seen = [] if reset is not None and reset[token] else seen
        yield seen
        seen = [*seen, token + 1] if valid is None or valid[token] else seen
    yield seen


def append_digits(number, token):
    return number * token[0] + token[1], number


@jax.jit
def scanned(valid, reset):
    """Each token appends its digit to a number, which starts as 98 and rests at 8."""
    tokens, start, rest = (jnp.full(TIME, 10), jnp.arange(1, TIME + 1)), jnp.int32(98), jnp.int32(8)
    join = lambda early, late: (early[0] * late[0], append_digits(early[1], late)[0])  # noqa: E731
    chunk = lambda state, *given: masked_scan(append_digits, state, rest, *given)  # noqa: E731
    found = [mode.scan(append_digits, join, start, rest, tokens, valid, reset) for mode in (Serial(), Parallel())]
    return [*found, scan_chunks(chunk, 3, start, tokens, valid, reset)]


@seeded
@hypothesis.given(flags, flags)
def test_every_scan_skips_padding_and_starts_documents_at_rest(valid, reset):
    digits = ["".join(map(str, seen)) for seen in documents(valid, reset, [9, 8])]
    expected = [int(number if number.startswith("9") else "8" + number) for number in digits]
    for state, before in scanned(valid, reset):
        assert [*before.tolist(), int(state)] == expected


@seeded
@hypothesis.given(flags, flags, st.sampled_from([1, 3]))
def test_shift_counts_only_the_valid_tokens_of_the_document(valid, reset, ago):
    *before, end = ([0, 0, 0, *seen] for seen in documents(valid, reset, [-3, -2, -1]))
    kept, found = jax.jit(shift, static_argnums=4)(np.arange(-3, 0), np.arange(1, TIME + 1), valid, reset, ago)
    assert found.tolist() == [seen[-ago] for seen in before]
    assert kept.tolist() == end[-3:]
