"""PHCSSM's mechanisms as settings. The language model and the classifier name them alike."""

from typing import Any

_ADAPTATION = {"model.region.adaptation": {}}
_PLASTICITY = {"model.region.plasticity": {}}
_STDP = {"objective.stdp": {}}
_REGIONS = {"model.region.wiring": {"regions": [1, 1], "blocks": ["0->0", "0E->1", "1->1"]}}

MECHANISMS: dict[str, dict[str, Any]] = {
    "none": {},
    "no lateral weights": {"model.region.lateral": False},
    "adaptation": _ADAPTATION,
    "short-term plasticity": _PLASTICITY,
    "STDP": _STDP,
    "two regions": _REGIONS,
    "all four": _ADAPTATION | _PLASTICITY | _STDP | _REGIONS,
}
