"""From a study to its cells: a model, a number of steps and a learning rate each."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from urchin.dynamics import RegionConfig
from urchin.errors import UrchinError
from urchin.models import ModelConfig, RWKVConfig, SpikeGPTConfig, TransformerConfig, UrchinConfig
from urchin.models.counts import Counts, count
from urchin.scaling.rates import RateLaw
from urchin.scaling.study import Arm, Study

Role = Literal["pilot", "grid", "held_back"]


@dataclass(frozen=True)
class Cell:
    """One training run of a study. A pilot's cell has no budget."""

    role: Role
    arm: Arm
    budget: float | None
    width: int
    model: ModelConfig
    counts: Counts
    steps: int
    warmup_steps: int
    tokens: int
    rate: float
    seed: int

    @property
    def name(self) -> str:
        """Its folder. Whatever may change while a study grows is in the name."""
        return f"{self.arm}-w{self.width}-t{self.tokens}-lr{self.rate:g}-s{self.seed}"

    @property
    def flops(self) -> int:
        """What it really spends: the budget, rounded up to a whole step."""
        return self.tokens * self.counts.flops_per_token

    def row(self) -> dict[str, str | float | None]:
        """Its columns in a plan or a run table."""
        return {
            "role": self.role,
            "arm": self.arm,
            "tier_flops": self.budget,
            "width": self.width,
            "depth": getattr(self.model, "depth", None),
            "neurons": self.model.region.neurons if isinstance(self.model, UrchinConfig) else None,
            "params": self.counts.total,
            "params_multiplying": self.counts.multiplying,
            "params_non_embedding": self.counts.non_embedding,
            "tokens": self.tokens,
            "steps": self.steps,
            "flops": float(self.flops),
            "lr": self.rate,
            "seed": self.seed,
        }


def model_of(study: Study, arm: Arm, width: int) -> ModelConfig:
    """An arm's model at a width."""
    vocab = study.vocab_size
    shared: dict[str, Any] = {"vocab_size": vocab, "width": width, "depth": study.depth_of(width)}
    shared |= {"precision": study.precision, "rematerialise": study.rematerialise}
    if arm == "urchin":
        size = count(RWKVConfig(**shared)).multiplying  # = neurons^2 + vocab * neurons
        neurons = max(1, round((math.sqrt(vocab**2 + 4 * size) - vocab) / 2))
        return UrchinConfig(vocab_size=vocab, region=RegionConfig(neurons=neurons))
    if arm == "transformer":
        return TransformerConfig(**shared, heads=study.heads, context=study.length)
    return SpikeGPTConfig(**shared) if arm == "spikegpt" else RWKVConfig(**shared)


def make_cell(study: Study, role: Role, arm: Arm, width: int, amount: float, rate: float, seed: int) -> Cell:
    """The cell that spends `amount`: tokens in a pilot, and FLOPs otherwise."""
    model = model_of(study, arm, width)
    counts, per_step = count(model), study.batch_size * study.length
    budget = None if role == "pilot" else amount
    steps = math.ceil((amount if budget is None else budget / counts.flops_per_token) / per_step)
    warmup = min(max(int(study.optimiser.warmup * steps), study.warmup_steps[0]), study.warmup_steps[1])
    if steps <= warmup or not 0 < rate < math.inf:
        raise UrchinError(
            f"{_describe(arm, width, budget)} would take {steps} step(s) at a rate of {rate:g}, after a warm-up of "
            f"{warmup}. It needs a rate above zero and more steps: choose a smaller width, batch or warm-up."
        )
    # Three digits of the rate, so that every machine of a cluster names the cell alike.
    return Cell(role, arm, budget, width, model, counts, steps, warmup, steps * per_step, float(f"{rate:.3g}"), seed)


def pilot_cells(study: Study, arm: Arm) -> list[Cell]:
    """An arm's learning-rate pilot."""
    if study.pilot is None:
        return []
    return [
        make_cell(study, "pilot", arm, width, study.pilot.tokens, factor * study.rates(width), study.seeds[0])
        for width in study.pilot.widths
        for factor in study.pilot.factors
    ]


def grid_cells(study: Study, arm: Arm, rates: RateLaw) -> list[Cell]:
    """An arm's grid."""
    return [
        make_cell(study, "grid", arm, width, budget.flops, rates(width), seed)
        for budget in study.budgets
        for width in budget.widths
        for seed in study.seeds
    ]


def plan(study: Study, corpus_tokens: int | None = None) -> list[Cell]:
    """Every pilot, then every grid, with the rates from before the pilot. The held-back runs follow from their results.

    Raises:
        UrchinError: A cell needs more than `corpus_tokens`, or would end within its warm-up.
    """
    cells = [cell for arm in study.arms for cell in pilot_cells(study, arm)]
    cells += [cell for arm in study.arms for cell in grid_cells(study, arm, study.rates)]
    if corpus_tokens is not None:
        require_text(max(cells, key=lambda cell: cell.tokens), corpus_tokens)
    return cells


def require_text(cell: Cell, corpus_tokens: int) -> None:
    """Refuse a cell that would see text twice, which would bend its profile."""
    if cell.tokens > corpus_tokens:
        raise UrchinError(
            f"{_describe(cell.arm, cell.width, cell.budget)} needs {cell.tokens:,} tokens, and the corpus has "
            f"{corpus_tokens:,}. Give more text, or choose a larger width or a smaller budget."
        )


def stages(study: Study, cells: list[Cell]) -> dict[Role, tuple[int, int]]:
    """The first and last index of each stage. Its cells can run at once, when the stage before has ended."""
    roles: list[Role] = [cell.role for cell in cells]
    roles.extend("held_back" for _ in study.arms if study.held_back)
    return {role: (roles.index(role), roles.index(role) + roles.count(role) - 1) for role in roles}


def total_flops(study: Study, cells: list[Cell]) -> float:
    """What a plan and its held-back runs spend."""
    return sum(cell.flops for cell in cells) + len(study.arms) * (study.held_back or 0.0)


def _describe(arm: Arm, width: int, budget: float | None) -> str:
    return f"{arm} of width {width} " + ("in the pilot" if budget is None else f"at {budget:g} FLOPs")
