"""Prices for counted operations. The result is an estimate of arithmetic alone, never a measurement."""

import msgspec

from urchin.analysis.operations import Operations


class Prices(msgspec.Struct, frozen=True, kw_only=True):
    """Picojoules an operation. The defaults are the field's customary ones, for 32-bit floats in a 45 nm process.

    Args:
        mac: A multiplication and an addition.
        ac: An addition.
        neuron_update: One step of one spiking neuron. It depends on the chip, and is left out unless given.
    """

    mac: float = 4.6
    ac: float = 0.9
    neuron_update: float = 0.0


PRICES = Prices()


class Energy(msgspec.Struct, frozen=True):
    """Picojoules a token.

    Args:
        dense: On hardware that multiplies through every matrix.
        event_driven: On hardware that adds a weight only when a spike arrives. Real-valued matmuls, the head's
            among them, still cost their full size.
    """

    dense: float
    event_driven: float


def estimate_energy(operations: Operations, prices: Prices = PRICES) -> Energy:
    """Price the counts. Memory traffic, which often costs more than the arithmetic, is not included."""
    neurons = operations.neuron_updates * prices.neuron_update
    events = operations.real_valued * prices.mac + operations.effective_acs * prices.ac
    return Energy(operations.dense * prices.mac + neurons, events + neurons)
