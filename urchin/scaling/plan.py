"""From a study to its cells: a model, a number of steps and a learning rate each."""

import math
from dataclasses import dataclass
from typing import Literal

from urchin.errors import UrchinError
from urchin.models import ModelConfig
from urchin.models.counts import Counts, count, shapes_of
from urchin.scaling.rates import RateLaw
from urchin.scaling.study import Study

Role = Literal["pilot", "grid", "held_back"]


@dataclass(frozen=True)
class Cell:
    """One training run of a study. A pilot's cell has no budget."""

    role: Role
    arm: str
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

    @property
    def neurons(self) -> int:
        """How many of its neurons have lateral synapses."""
        return sum(len(region.synapse.excitatory) for region in shapes_of(self.model).regions if region.synapse)

    def row(self) -> dict[str, str | float | None]:
        """Its columns in a plan or a run table."""
        return {
            "role": self.role,
            "arm": self.arm,
            "tier_flops": self.budget,
            "width": self.width,
            "depth": getattr(self.model, "depth", None),
            "neurons": self.neurons or None,
            "params": self.counts.total,
            "params_multiplying": self.counts.multiplying,
            "params_non_embedding": self.counts.non_embedding,
            "tokens": self.tokens,
            "steps": self.steps,
            "flops": float(self.flops),
            "lr": self.rate,
            "seed": self.seed,
        }


def width_with(study: Study, arm: str, multiplying: float) -> int:
    """`Study.width_of`, corrected by how much larger than RWKV the arm is near that width."""
    near = study.width_of(multiplying)
    own, rwkv = (count(study.model_of(each, near)).multiplying for each in (arm, "rwkv"))
    return study.width_of(multiplying * rwkv / own)


def make_cell(study: Study, role: Role, arm: str, width: int, amount: float, rate: float, seed: int) -> Cell:
    """The cell that spends `amount`: tokens in a pilot, and FLOPs otherwise."""
    model = study.model_of(arm, width)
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


def pilot_cells(study: Study, *arms: str) -> list[Cell]:
    """These arms' learning-rate pilots."""
    if study.pilot is None:
        return []
    return [
        make_cell(study, "pilot", arm, width, study.pilot.tokens, factor * study.rates(width), study.seeds[0])
        for arm in arms
        for width in study.pilot.widths
        for factor in study.pilot.factors
    ]


def grid_cells(study: Study, arm: str, rates: RateLaw) -> list[Cell]:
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
    cells = pilot_cells(study, *study.arms)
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


def _describe(arm: str, width: int, budget: float | None) -> str:
    return f"{arm} of width {width} " + ("in the pilot" if budget is None else f"at {budget:g} FLOPs")
