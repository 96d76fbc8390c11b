"""Fact 9. Event-driven execution gives the serial trajectory, whatever share of the neurons fire.

Assumes A3, and that the weights are finite.

Proof. It runs the serial step's own equations, with two changes. First, what depends on the parameters alone is
computed before the first token, and has the same value at every token. Second, a product x W = sum_i x_i W_i is summed
only over the list of those i with x_i != 0. Each term that is left out is 0 W_i = 0, and the list has room for every i,
so no event is ever dropped. One step therefore maps the same state and input to the same state and output. Induct over
the tokens. ∎

Nothing here needs x to be spikes, so the same holds for every product of a whole model. In floating point the sum is
taken in another order, which is the subject of fact 8.
"""

from proofs.subjects import for_each_subject
from urchin.testing import SHAPES, check, properties


@for_each_subject(SHAPES[2:])
def test_events_give_the_serial_trajectory(subject, shapes):
    check(properties.events_give_the_serial_result, subject, shapes, examples=10)
