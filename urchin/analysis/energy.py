"""Prices for counted operations. The result is an estimate, never a measurement."""

import msgspec

from urchin.analysis.operations import Operations


class Prices(msgspec.Struct, frozen=True, kw_only=True):
    """Picojoules an operation. The defaults are the field's customary ones, for 32-bit floats in a 45 nm process.

    Args:
        mac: A multiplication and an addition.
        ac: An addition.
        neuron_update: What a chip spends on one step of one spiking neuron, beside its elementwise arithmetic.
        elementwise: Any other operation on one value.
        byte: Reading or writing one byte of an on-chip memory of 1 MB. DRAM takes 160 or more.
    """

    mac: float = 4.6
    ac: float = 0.9
    neuron_update: float = 0.0
    elementwise: float = 4.6
    byte: float = 12.5


PRICES = Prices()


class Energy(msgspec.Struct, frozen=True):
    """Picojoules a token, for arithmetic and memory traffic together.

    Args:
        dense: On hardware that multiplies through every matrix.
        event_driven: On hardware that adds a weight only when a spike arrives. Real-valued matmuls, the head's
            among them, still cost their full size.
        dense_memory: The part of `dense` that is memory traffic.
        event_driven_memory: The same for `event_driven`.
    """

    dense: float
    event_driven: float
    dense_memory: float
    event_driven_memory: float


def estimate_energy(operations: Operations, prices: Prices = PRICES) -> Energy:
    """Price the counts."""
    neurons = operations.neuron_updates * prices.neuron_update + operations.elementwise * prices.elementwise
    events = operations.real_valued * prices.mac + operations.effective_acs * prices.ac
    memory = operations.dense_traffic * prices.byte, operations.event_traffic * prices.byte
    return Energy(operations.dense * prices.mac + neurons + memory[0], events + neurons + memory[1], *memory)
