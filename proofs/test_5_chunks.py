"""Fact 5. Cut the sequence anywhere, and start each chunk from the variables and the last D spike vectors that the one
before left. If each chunk is run serially or until it settles, the result is the serial trajectory. Chunks of c tokens
take at most ceil(c / r) + 1 sweeps each, so the work is O(T c / r), where one timeline can take O(T^2 / r).

Assumes A1 to A3, and that no lag exceeds D, the longest delay. Both modes refuse a longer one.

Proof. By A1 the serial step at t reads only x_{t-1} and s_{t-D} .. s_{t-1}, which is the state that is carried. So a
serial run from the state at a cut continues the serial trajectory. A settled chunk equals that run by fact 3, and so
ends in the serial state at the next cut. Induct over the chunks. Fact 2 with T = c bounds the sweeps. ∎
"""

from proofs.subjects import for_each_subject
from urchin.testing import SHAPES, check, properties


@for_each_subject(SHAPES[:1])
def test_any_chunking_gives_the_serial_trajectory(subject, shapes):
    check(properties.any_chunking_gives_the_same, subject, shapes)
