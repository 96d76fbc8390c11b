"""The study's bookkeeping, around a trainer whose losses follow a known law, and then one real cell."""

import json
import math
import random

import msgspec
import pytest

from urchin.data.corpus import open_corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import DivergedError, UrchinError
from urchin.models import count
from urchin.runs.files import write_json
from urchin.scaling import folder as scaling
from urchin.scaling.study import STUDIES, Pilot

STUDY = STUDIES["laptop"].changed(
    arms=["spikegpt"],
    budgets=[{"flops": flops, "widths": [4, 8, 16, 32]} for flops in (4e8, 8e8)],
    pilot=Pilot((8, 16), (0.25, 0.5, 1.0, 8.0), 2000),
    held_back=2e9,
    vocab_size=270,
    batch_size=2,
    length=16,
    dev_words=200,
)


@pytest.fixture
def options(tmp_path):
    choose = random.Random(0).choices
    words = ["the", "urchin", "spine", "rock", "tide", "eats", "kelp", "slowly", "under", "water"]
    (tmp_path / "text.txt").write_text("\n".join(" ".join(choose(words, k=10)) for _ in range(4000)))
    write_json(tmp_path / "study.json", STUDY)
    return ["run", "--study", tmp_path / "study.json", "--data", tmp_path / "text.txt", "--out", tmp_path / "out"]


class Trainer:
    """The best rate is 0.25 / width, and one above 3 / width diverges."""

    def __init__(self):
        self.trained, self.carried, self.interrupt_at, self.predicted_first = [], [], None, None

    def __call__(self, out, train, dev, config, **_):
        if len(self.trained) == self.interrupt_at:
            self.interrupt_at = None
            raise KeyboardInterrupt
        self.trained.append(out.name)
        self.carried.append(config.carry)
        self.predicted_first = any(out.parents[1].glob("predictions/*.json"))
        excess = config.optimiser.rate * config.model.width / 0.25
        if excess > 12:
            raise DivergedError("not finite")
        loss = 2 + 20 / count(config.model).total ** 0.3 + 20 / config.tokens**0.3 + 0.1 * math.log(excess) ** 2
        activity = [{"mean_rate": 0.1}, {"mean_rate": 0.3}]
        write_json(out / "loss_in_windows.json", loss)
        write_json(
            out / "summary.json",
            {"dev_nats_per_token": loss, "dev_bits_per_byte": 1, "seconds": 1, "activity": activity},
        )


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setattr(scaling, "train_language_model", Trainer())
    return scaling.train_language_model


def test_an_interrupted_study_trains_each_cell_once_and_predicts_before_it_trains(tmp_path, command, options, trainer):
    trainer.interrupt_at = 11
    with pytest.raises(SystemExit, match="130"):
        command(*options)
    fit = command(*options)
    assert len(trainer.trained) == len(set(trainer.trained)) == 8 + 8 + 1
    assert trainer.predicted_first
    assert fit["rates"]["spikegpt"]["vertices"] == pytest.approx({"8": 0.25 / 8, "16": 0.25 / 16})
    arm = fit["arms"]["spikegpt"]
    (held,) = arm["held_back"]
    assert arm["runs"] == 8
    assert arm["firing"]["high"] == pytest.approx(0.2)
    assert held["predicted_loss_surface"] == pytest.approx(held["loss"], abs=1e-3)
    assert held["predicted_loss"] == pytest.approx(held["loss"], abs=0.05)
    assert json.loads((tmp_path / "out/summary.json").read_text()) == fit
    assert command("fit", tmp_path / "out/runs.csv", "--bootstrap", 0)["alpha"] == fit["alpha"]


@pytest.mark.slow
def test_a_job_array_trains_the_cells_that_the_plan_lists(command, options, trainer):
    stages = command("plan", *options[1:5])["stages"]
    with pytest.raises(UrchinError, match="must end first"):
        command(*options, "--cell", stages["grid"][0])
    for first, last in stages.values():
        for index in range(last, first - 1, -1):
            command(*options, "--cell", index)
    assert len(set(trainer.trained)) == 17
    with pytest.raises(UrchinError, match="cells 0 to 16"):
        command(*options, "--cell", 17)


def test_another_study_or_a_foreign_folder_is_refused(tmp_path, command, options, trainer):
    command(*options, "--cell", 0)
    write_json(tmp_path / "study.json", STUDY.changed(length=8))
    with pytest.raises(UrchinError, match="another length"):
        command(*options)
    write_json(tmp_path / "study.json", STUDY)
    with (tmp_path / "text.txt").open("a") as text:
        text.write("\nmore kelp")
    with pytest.raises(UrchinError, match=r"another \w+ text"):
        command(*options)
    with pytest.raises(UrchinError, match="not a study"):
        command(*options, "--out", tmp_path.parent)
    assert len(trainer.trained) == 1


def test_a_study_of_format_1_goes_on_with_its_own_text_and_method(tmp_path, command, options, trainer):
    (tmp_path / "text.txt").write_text(2 * ((tmp_path / "text.txt").read_text() + "\n"))
    train, dev = open_corpus(tmp_path / "text.txt").split(STUDY.dev_words / 80_000, keep_repeats=True)
    parts = {"training text": train, "dev text": dev, "tokenizer": train_tokenizer(train, STUDY.vocab_size)}
    study = {
        name: value for name, value in msgspec.to_builtins(STUDY).items() if name not in ("kind", "models", "carry")
    }
    fingerprints = {name: part.fingerprint for name, part in parts.items()}
    write_json(tmp_path / "out/study.json", {"study": study, "fingerprints": fingerprints})
    for cell in (0, 1):
        command(*options, "--cell", cell)
    assert trainer.carried == [False, False]
    command(*options, "--cell", 0, "--out", tmp_path / "new")
    assert trainer.carried[-1]


def test_a_real_cell_learns_and_its_row_holds_what_it_spent(tmp_path, command, options):
    fit = command(*options, "--arms", "urchin", "--budgets", "2e7", "--widths", "8", "--no-pilot")
    (row,) = map(json.loads, (tmp_path / "out/metrics.jsonl").read_text().splitlines())
    (summary,) = (json.loads(path.read_text()) for path in tmp_path.glob("out/cells/*/summary.json"))
    assert (row["params"], row["tokens"]) == (summary["parameters"], summary["tokens"])
    assert row["loss"] < 2  # the unigram start is near 3 nats
    assert 0 < row["firing_rate"] < 1
    assert fit["alpha"] is None
