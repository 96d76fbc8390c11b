"""The headline comparisons, and how each follows from the figures."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.peers import PEERS, SPYX_STOCK
from benchmarks.results import Figure

PAPER = "the paper's method"
UNMEASURED = "not measured"
_ALL_PEERS = tuple(peer.name for peer in PEERS)
_SAME = tuple(peer.name for peer in PEERS if peer.same_equations)


class Speedup(NamedTuple):
    """Within `table`, how many times as fast `ours` is as the fastest of `others`."""

    claim: str
    table: str
    ours: str
    others: tuple[str, ...]

    def measure(self, figures: Sequence[Figure]) -> str:
        found = _measured(figures, self.table)
        others = [found[name] for name in self.others if name in found]
        if self.ours not in found or not others:
            return UNMEASURED
        ours, best = found[self.ours], max(others, key=_speed)
        details = [best.name] if len(self.others) > 1 else []
        details += [f"{len(self.others) - len(others)} missing"] if len(others) < len(self.others) else []
        return f"{_speed(ours) / _speed(best):.2f}x" + (f" ({'; '.join(details)})" if details else "")


class Cost(NamedTuple):
    """Within `table`, `ours` less `minus`."""

    claim: str
    table: str
    ours: str
    minus: str | None = None

    def measure(self, figures: Sequence[Figure]) -> str:
        found = _measured(figures, self.table)
        if self.ours not in found or (self.minus and self.minus not in found):
            return UNMEASURED
        ours = found[self.ours]
        return f"{ours.value - found[self.minus].value:+.3f} ({ours.note})" if self.minus else f"{ours.value:.2f}"


HEADLINES = (
    Speedup("Training, over the paper's method", "training", "urchin, tuned", (PAPER,)),
    Speedup("The chosen precision, over the other", "training", "urchin, tuned", ("urchin, the other precision",)),
    Cost(
        "The sampled softmax's cost in dev loss at equal tokens, nats",
        "dev loss",
        "urchin, tuned",
        "urchin, exact loss",
    ),
    Speedup("Training with the exact loss, over the paper's method", "training", "urchin, exact loss", (PAPER,)),
    Speedup("The same in float32", "training", "urchin, exact in float32", (PAPER,)),
    Speedup("Core alone, over the fastest peer with the same equations", "core", "urchin, serial", _SAME),
    Speedup("Core alone, over Spyx's simpler stock neuron", "core", "urchin, serial", (SPYX_STOCK.name,)),
    Speedup("Whole model, exact loss, over the fastest peer", "training", "urchin, exact loss", _ALL_PEERS),
    Speedup("Time to the same dev loss, over the fastest peer", "time to loss", "urchin, tuned", ("fastest peer",)),
    Speedup("The flagship's, over a Transformer's", "time to loss", "urchin, flagship", ("PyTorch Transformer",)),
    Speedup("A step of the flagship, over a Transformer's", "flagship", "urchin, flagship", ("PyTorch Transformer",)),
    Speedup("Its share of the matrix-multiply limit", "flagship", "urchin, flagship", ("its multiplications alone",)),
    Speedup("Parallel mode, core alone, over the log-domain scan", "core", "urchin, parallel", (PAPER,)),
    Speedup("Exact scoring on one core, over a plain scan", "scoring", "urchin", ("plain scan",)),
    Speedup("Sampling on one core, over a plain scan", "sampling", "urchin", ("plain scan",)),
    Speedup("The same with the factored head", "sampling", "urchin, factored head", ("plain scan",)),
    Cost("Its cost in dev loss, nats", "dev loss", "urchin, factored head", "urchin, exact loss"),
    Cost("`urchin generate` to its first token, seconds", "start-up", "urchin generate"),
)


def _measured(figures: Sequence[Figure], table: str) -> dict[str, Figure]:
    return {figure.name: figure for figure in figures if figure.table == table and figure.value is not None}


def _speed(figure: Figure) -> float:
    return 1 / figure.value if figure.unit == "s" else figure.value
