"""Neurons and synapses, written once, and the two modes that run them."""

from urchin.dynamics.adaptation import Adaptation
from urchin.dynamics.adex import AdExConfig
from urchin.dynamics.config import LIFConfig, NeuronConfig, RegionConfig, SynapseConfig
from urchin.dynamics.current_based import CurrentBasedConfig
from urchin.dynamics.fused import Fused, fused_applies
from urchin.dynamics.izhikevich import IzhikevichConfig
from urchin.dynamics.modes import Mode, Parallel, Serial
from urchin.dynamics.neurons import LIF, Neuron
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.plasticity import ShortTermPlasticity
from urchin.dynamics.region import Activity, Region, RegionState, Settling
from urchin.dynamics.resonator import ResonateAndFireConfig
from urchin.dynamics.shunting import ShuntingConfig
from urchin.dynamics.surrogates import Surrogate, arctan, fast_sigmoid, signed_spike, spike, triangle
from urchin.dynamics.synapses import Synapse, clamp_signs
from urchin.dynamics.two_compartment import TwoCompartmentConfig
from urchin.dynamics.wiring import Ports, Wiring

__all__ = [
    "LIF",
    "Activity",
    "AdExConfig",
    "Adaptation",
    "CurrentBasedConfig",
    "Fused",
    "IzhikevichConfig",
    "LIFConfig",
    "Mode",
    "Neuron",
    "NeuronConfig",
    "Parallel",
    "Past",
    "Ports",
    "Region",
    "RegionConfig",
    "RegionState",
    "ResonateAndFireConfig",
    "Serial",
    "Settling",
    "ShortTermPlasticity",
    "ShuntingConfig",
    "Surrogate",
    "Synapse",
    "SynapseConfig",
    "TwoCompartmentConfig",
    "Variables",
    "Wiring",
    "arctan",
    "clamp_signs",
    "fast_sigmoid",
    "fused_applies",
    "signed_spike",
    "spike",
    "triangle",
]
