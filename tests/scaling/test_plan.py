import msgspec
import pytest

from urchin.errors import UrchinError
from urchin.models import BlocksConfig, FeedForwardConfig, ModelConfig, RegionBlockConfig
from urchin.scaling.plan import make_cell, plan
from urchin.scaling.study import STUDIES, load_study


def test_the_published_grid_has_its_19_runs_with_their_tokens_and_rates(command):
    planned = command("plan", "--study", "published", "--no-pilot")
    cell = planned["cells"][1]
    assert planned["stages"] == {"grid": [0, 18], "held_back": [19, 19]}
    assert (cell["width"], cell["depth"], cell["lr"], round(cell["tokens"] / 1e6)) == (512, 12, 8.9e-4, 750)


def test_the_published_largest_run_has_its_steps_and_rate():
    study = STUDIES["published"]
    cell = make_cell(study, "held_back", "spikegpt", 2048, 1e20, study.rates(2048), 0)
    assert (cell.steps, cell.warmup_steps, cell.rate) == (434_997, 2000, 6.45e-5)  # the study rounds 434,996.4 down
    assert study.width_of(cell.counts.multiplying) == 2048


def test_every_laptop_cell_spends_its_budget_and_urchin_matches_rwkv():
    cells = [cell for cell in plan(STUDIES["laptop"]) if cell.role == "grid"]
    assert len({cell.name for cell in cells}) == 4 * 4 * 5
    assert all(1 <= cell.flops / cell.budget < 1.005 and cell.warmup_steps <= cell.steps / 20 for cell in cells)
    urchin, rwkv = ([cell.counts.multiplying for cell in cells if cell.arm == arm] for arm in ("urchin", "rwkv"))
    assert urchin == pytest.approx(rwkv, rel=0.04)  # half a neuron in thirteen


def test_any_architecture_is_an_arm_and_keeps_its_proportions():
    blocks = BlocksConfig(width=128, blocks=(RegionBlockConfig(cells=32), FeedForwardConfig(units=256)))
    study = STUDIES["laptop"].changed(models=[*STUDIES["laptop"].models, blocks])
    flagship, gru, stacked = (study.model_of(arm, 48) for arm in ("flagship", "gru", "blocks"))
    assert (flagship.depth, flagship.neurons, flagship.last_neurons, flagship.cells) == (2, 32, 88, 40)
    assert (gru.width, gru.embedding_width, gru.vocab_size) == (48, 48, 512)
    assert (stacked.blocks[0].region.neurons, stacked.blocks[0].cells, stacked.blocks[1].units) == (48, 12, 96)


def test_an_architecture_without_a_width_is_told_what_to_write():
    class Widthless(ModelConfig, frozen=True, tag="widthless"):
        pass

    with pytest.raises(UrchinError, match=r"Widthless has no width.*size_settings"):
        STUDIES["laptop"].model_of("widthless", 16)


def test_a_cell_that_needs_more_text_than_there_is_is_refused():
    with pytest.raises(UrchinError, match=r"width 48 at 1e\+13 FLOPs needs 19,786,752 tokens"):
        plan(STUDIES["laptop"], corpus_tokens=19_000_000)


def test_budgets_alone_get_five_sizes_and_a_saved_study_loads_again(tmp_path, command):
    cells = command("plan", "--budgets", "1e15", "--arms", "rwkv", "--no-pilot", "--save", tmp_path / "s.json")["cells"]
    assert len(cells) == 5
    assert cells[2]["tokens"] / cells[2]["params_multiplying"] == pytest.approx(20, rel=0.25)
    assert command("plan", "--study", tmp_path / "s.json")["cells"] == cells
    (tmp_path / "s.json").write_text("my edits")
    with pytest.raises(UrchinError, match="exists"):
        command("plan", "--save", tmp_path / "s.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arms lstm", "lstm"),
        ("--widths 16,16", "repeat"),
        ("--widths 18", "multiple of 4"),
        ("--budgets 1e8", "warm-up"),
        ("--held-back 1e12", "above the largest budget"),
        ("--study nowhere", "no study nowhere"),
    ],
)
def test_a_nonsense_study_is_refused(command, options, message):
    with pytest.raises(UrchinError, match=message):
        command("plan", *options.split())


def test_the_published_study_survives_its_file(tmp_path, command):
    command("plan", "--study", "published", "--save", tmp_path / "s.json")
    assert load_study(str(tmp_path / "s.json")) == STUDIES["published"]


def test_a_mistake_in_a_study_file_is_named(tmp_path):
    study = msgspec.to_builtins(STUDIES["laptop"]) | {"budgets": [{"flops": -1, "widths": [8]}]}
    (tmp_path / "study.json").write_bytes(msgspec.json.encode(study))
    with pytest.raises(UrchinError, match=r"study.json is not a study.*budgets\[0\].flops"):
        load_study(str(tmp_path / "study.json"))
