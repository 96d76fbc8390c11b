"""The same size of recurrent language model in other libraries, each at the fastest of its settings.

None of them ships URCHIN's neuron, so each spiking library appears twice: with a cell that holds URCHIN's equations
and uses the library's surrogate and time loop, and with its own simpler recurrent LIF. Peers have no sign clamp,
regulariser or document reset to compute.
"""

import importlib
import importlib.util
from types import ModuleType
from typing import NamedTuple

from benchmarks.results import Missing


class Peer(NamedTuple):
    """A library, by its import name, and which core it runs."""

    name: str
    package: str
    same_equations: bool

    @property
    def missing(self) -> Missing | None:
        """Why it cannot run here, if it cannot."""
        return None if importlib.util.find_spec(self.package) else Missing(f"{self.package} is not installed")

    @property
    def code(self) -> ModuleType:
        """The module with its `core` and `learner` functions. Each also returns the settings that won."""
        return importlib.import_module(f"{__name__}.{'flax_cells' if self.package == 'spyx' else 'torch_cells'}")


SPYX_SAME = Peer("Spyx, same equations", "spyx", True)
SPYX_STOCK = Peer("Spyx, stock RLIF", "spyx", False)
TRANSFORMER = Peer("PyTorch Transformer", "torch", False)
PEERS = (
    Peer("snnTorch, same equations", "snntorch", True),
    Peer("SpikingJelly, same equations", "spikingjelly", True),
    SPYX_SAME,
    Peer("snnTorch, stock RLeaky", "snntorch", False),
    Peer("SpikingJelly, stock LIF", "spikingjelly", False),
    SPYX_STOCK,
    Peer("PyTorch GRU", "torch", False),
)
