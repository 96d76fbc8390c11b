"""The speed targets, and how each follows from the figures."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.peers import PEERS, SPYX_STOCK
from benchmarks.results import Figure

PAPER = "the paper's method"
_ALL_PEERS = tuple(peer.name for peer in PEERS)
_SAME = tuple(peer.name for peer in PEERS if peer.same_equations)


class Verdict(NamedTuple):
    """A row of the target table. `met` is None without a measurement or a bound."""

    claim: str
    target: str
    measured: str
    met: bool | None


class Speedup(NamedTuple):
    """Within `table`, `ours` should be at least `least` times as fast as the fastest of `rivals`."""

    claim: str
    least: float
    table: str
    ours: str
    rivals: tuple[str, ...]

    def judge(self, figures: Sequence[Figure]) -> Verdict:
        found, target = _measured(figures, self.table), f"{self.least:g}x"
        rivals = [found[name] for name in self.rivals if name in found]
        if self.ours not in found or not rivals:
            return Verdict(self.claim, target, "not measured", None)
        ours, best = found[self.ours], max(rivals, key=_speed)
        ratio = _speed(ours) / _speed(best)
        details = [best.name] if len(self.rivals) > 1 else []
        details += [f"{len(self.rivals) - len(rivals)} missing"] if len(rivals) < len(self.rivals) else []
        text = f"{ratio:.2f}x" + (f" ({'; '.join(details)})" if details else "")
        return Verdict(self.claim, target, text, ratio >= self.least)


class Ceiling(NamedTuple):
    """Within `table`, `ours` less `minus` should be at most `most`. Without `most` it is only stated."""

    claim: str
    most: float | None
    table: str
    ours: str
    minus: str | None = None

    def judge(self, figures: Sequence[Figure]) -> Verdict:
        found = _measured(figures, self.table)
        target = "stated" if self.most is None else f"at most {self.most:g}"
        if self.ours not in found or (self.minus and self.minus not in found):
            return Verdict(self.claim, target, "not measured", None)
        ours = found[self.ours]
        value = ours.value - (found[self.minus].value if self.minus else 0)
        text = f"{value:+.3f} ({ours.note})" if self.minus else f"{value:.2f}"
        return Verdict(self.claim, target, text, None if self.most is None else value <= self.most)


TARGETS = (
    Speedup("Training, over the paper's method", 40, "training", "urchin, tuned", (PAPER,)),
    Ceiling("Its cost in dev loss at equal tokens, nats", 0.02, "dev loss", "urchin, tuned", "urchin, exact loss"),
    Speedup("Training with the exact loss, over the paper's method", 4, "training", "urchin, exact loss", (PAPER,)),
    Speedup("Core alone, over the fastest peer with the same equations", 2, "core", "urchin, serial", _SAME),
    Speedup("Core alone, over Spyx's simpler stock neuron", 1, "core", "urchin, serial", (SPYX_STOCK.name,)),
    Speedup("Whole model, exact loss, over the fastest peer", 2, "training", "urchin, exact loss", _ALL_PEERS),
    Speedup("Time to the same dev loss, over the fastest peer", 10, "time to loss", "urchin, tuned", ("fastest peer",)),
    Speedup("Parallel mode, core alone, over the log-domain scan", 4, "core", "urchin, parallel", (PAPER,)),
    Speedup("Exact scoring on one core, over a plain scan", 3, "scoring", "urchin", ("plain scan",)),
    Speedup("Sampling on one core, over a plain scan", 4, "sampling", "urchin", ("plain scan",)),
    Speedup("The same with the factored head", 30, "sampling", "urchin, factored head", ("plain scan",)),
    Ceiling("Its cost in dev loss, nats", None, "dev loss", "urchin, factored head", "urchin, exact loss"),
    Ceiling("`urchin generate` to its first token, seconds", 2, "start-up", "urchin generate"),
)


def _measured(figures: Sequence[Figure], table: str) -> dict[str, Figure]:
    return {figure.name: figure for figure in figures if figure.table == table and figure.value is not None}


def _speed(figure: Figure) -> float:
    return 1 / figure.value if figure.unit == "s" else figure.value
