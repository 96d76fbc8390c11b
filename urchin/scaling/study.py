"""What decides a study, and the named ones."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from urchin.config import Config, Count, Positive, Seed, convert
from urchin.errors import UrchinError
from urchin.experiments.presets import PRESETS
from urchin.kernels.matmul import Precision
from urchin.models import ModelConfig
from urchin.models.counts import ASPECT, depth_for, width_for
from urchin.scaling.curves import PowerLaw
from urchin.scaling.rates import RateLaw
from urchin.training.optimisers import OptimiserConfig

Item = TypeVar("Item")
Some = Annotated[tuple[Item, ...], msgspec.Meta(min_length=1)]


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The widths that are each trained for `flops`."""

    flops: Positive
    widths: Some[Count]


class Pilot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each width is trained on `tokens` tokens, at each of `factors` times its starting rate."""

    widths: Some[Count]
    factors: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=3)]
    tokens: Count


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Text on the Hugging Face Hub: a data set's files, about how many tokens they hold, and a model's tokenizer."""

    dataset: str
    files: Some[str]
    tokens: Count
    tokenizer: str


class Study(Config, frozen=True, kw_only=True):
    """An IsoFLOP study. All arms share the text, the batch, the schedule and the exact loss.

    Args:
        arms: The architectures, by the tags of their configs. `ModelConfig.size_settings` resizes each.
        models: The settings of an arm with the same tag. Any other starts from its config's defaults.
        budgets: The grid.
        seeds: Each cell of the grid is trained once with each.
        pilot: Tunes each arm's learning rates. Without one, `rates` stand.
        held_back: A larger budget. Each arm's size and loss there are written down first, and then it is trained.
        rates: The peak learning rate by width, before the pilot.
        vocab_size: Of the tokenizer to train. A given tokenizer overrides it.
        depths: The depth at some widths. Any other has width / `aspect` layers.
        aspect: Width over depth.
        width_multiple: A width that is worked out is rounded to this.
        heads: The Transformer's.
        batch_size: Windows in a step.
        length: Tokens in a window, and the Transformer's context.
        stride: A cell is scored in windows of that length, which start this many tokens apart. By default they abut.
        carry: Train each window from the state in which the one before it ended. Otherwise each starts from rest.
        accumulate: Take a step's gradient in this many parts.
        precision: Of the matrix multiplications in training. Scores are in float32.
        rematerialise: Compute each layer again in the backward pass. The budget does not count that.
        optimiser: Its `rate` and `warmup_steps` are set for each cell.
        warmup_steps: The least and most steps that `optimiser.warmup` may come to.
        dev_words: The most words of dev text that a cell is scored on.
        source: Where the text comes from if none is given.
        flops_per_second: The speed that the estimate of time assumes.
    """

    arms: Some[str]
    models: tuple[ModelConfig, ...] = (PRESETS["flagship"].model,)
    budgets: Some[Budget]
    seeds: Some[Seed] = (0,)
    pilot: Pilot | None = None
    held_back: Positive | None = None
    rates: RateLaw
    vocab_size: Count
    depths: dict[int, Count] = msgspec.field(default_factory=dict)
    aspect: Positive = ASPECT
    width_multiple: Count = 4
    heads: Count = 2
    batch_size: Count = 8
    length: Count = 128
    stride: Count | None = None
    carry: bool = True
    accumulate: Count = 1
    precision: Precision = "float32"
    rematerialise: bool = False
    optimiser: OptimiserConfig = OptimiserConfig(decay_vectors=True, final=0.1)
    warmup_steps: tuple[Count, Count] = (10, 2000)
    dev_words: Count = 100_000
    source: Source | None = None
    flops_per_second: Positive = 3e10

    def __post_init__(self) -> None:
        flops = [budget.flops for budget in self.budgets]
        lists = [self.arms, self.seeds, flops, *(budget.widths for budget in self.budgets)]
        for values in lists + ([self.pilot.widths, self.pilot.factors] if self.pilot else []):
            if len(set(values)) < len(values):
                raise UrchinError(f"{', '.join(map(str, values))} has a repeat: name each once")
        if (self.stride or 0) > self.length:
            raise UrchinError(f"a stride of {self.stride} would skip text between windows of {self.length}: lower it")
        if self.held_back is not None and self.held_back <= max(flops):
            raise UrchinError(f"held_back must be above the largest budget, {max(flops):g}: raise it or remove it")

    def changed(self, **fields: Any) -> "Study":
        """A checked copy with other values."""
        return self.with_settings(fields)

    def with_grid(self, flops: Sequence[float], widths: Sequence[int] | None = None) -> "Study":
        """The study on other budgets, without a held-back run.

        Without `widths`, each budget gets five sizes a factor of two apart, centred on 20 tokens a parameter.
        """

        def around(budget: float) -> list[int]:
            return sorted({self.width_of(math.sqrt(budget / (6 * 20)) * 2**n) for n in range(-2, 3)})

        budgets = [Budget(budget, tuple(widths or around(budget))) for budget in sorted(flops)]
        return self.changed(budgets=budgets, held_back=None)

    def model_of(self, arm: str, width: int) -> ModelConfig:
        """An arm's model at a width. It takes those of the study's settings that its config has too."""
        kind = ModelConfig.of_kind(arm)
        try:
            start = next((model for model in self.models if type(model) is kind), None) or kind()
        except TypeError as error:
            raise UrchinError(f"{error} for the arm {arm}: give it a default, or put a config in `models`.") from error
        start = start.with_settings({"vocab_size": self.vocab_size})
        shared = {name: getattr(self, name) for name in ("heads", "rematerialise")} | {"context": self.length}
        own = {name: value for name, value in shared.items() if name in kind.__struct_fields__}
        return start.with_settings(own | start.size_settings(width, self.depth_of(width)))

    def depth_of(self, width: int) -> int:
        """The number of layers at this width."""
        return self.depths.get(width) or depth_for(width, self.aspect)

    def width_of(self, multiplying: float) -> int:
        """The width with about this many multiplying parameters."""
        width = width_for(multiplying, self.vocab_size, "multiplying", self.aspect)
        return self.width_multiple * max(1, round(width / self.width_multiple))


STUDIES: dict[str, Study] = {
    "laptop": Study(
        arms=("spikegpt", "rwkv", "transformer", "urchin"),
        budgets=(
            Budget(3e11, (16, 24, 32, 48, 64)),
            Budget(1e12, (24, 32, 48, 64, 80)),
            Budget(3e12, (32, 48, 64, 80, 96)),
            Budget(1e13, (48, 64, 80, 96, 112)),
        ),
        pilot=Pilot(widths=(16, 32, 64), factors=(0.25, 0.5, 1.0, 2.0, 4.0), tokens=1_000_000),
        held_back=3e13,
        rates=RateLaw(PowerLaw(0.5, -1.0), {}),
        vocab_size=512,
        aspect=20.0,
    ),
    "published": Study(
        arms=("spikegpt",),
        budgets=(
            Budget(3e17, (384, 512, 640, 768)),
            Budget(1e18, (384, 512, 640, 768, 1024)),
            Budget(3e18, (512, 640, 768, 1024, 1280)),
            Budget(1e19, (640, 768, 1024, 1280, 1536)),
        ),
        pilot=Pilot(widths=(384, 512, 768), factors=(0.4, 0.7, 1.0, 1.5, 2.5), tokens=750_000_000),
        held_back=1e20,
        rates=RateLaw(PowerLaw(84.95, -1.848), {384: 1.37e-3, 512: 8.9e-4, 768: 3.8e-4}),
        vocab_size=50277,
        depths={384: 10, 512: 12, 640: 14, 768: 18, 1024: 20, 1280: 24, 1536: 29, 2048: 41},
        width_multiple=128,
        heads=8,
        batch_size=16,
        length=1024,
        stride=256,
        carry=False,
        precision="bfloat16",
        rematerialise=True,
        optimiser=OptimiserConfig(beta2=0.999, weight_decay=0.1, decay_vectors=True, final=0.1),
        warmup_steps=(100, 2000),
        dev_words=1_500_000,
        source=Source(
            "HuggingFaceFW/fineweb-edu", ("sample/100BT/00[0-3]_*.parquet",), 25_000_000_000, "EleutherAI/gpt-neox-20b"
        ),
        flops_per_second=2e14,
    ),
}
"""`published` is the SpikeGPT scaling study's grid. `laptop` is a millionth of it, with all four architectures."""


def load_study(name: str) -> Study:
    """A named study, or the one in a JSON file."""
    if name in STUDIES:
        return STUDIES[name]
    if not Path(name).is_file():
        raise UrchinError(f"There is no study {name}. Give {', '.join(STUDIES)}, or a file from `plan --save`.")
    try:
        return convert(msgspec.json.decode(Path(name).read_text("utf-8-sig")), Study)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UrchinError(f"{name} is not a study: {str(error).replace('$.', '')}. Correct the file.") from error
