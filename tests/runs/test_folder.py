import json
from pathlib import Path

import jax
import pytest
from orbax.checkpoint.utils import TMP_DIR_SUFFIX

import urchin
from urchin.config import convert
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.data.tracks import TRACKS
from urchin.experiments.language import plan_training
from urchin.experiments.request import Request
from urchin.models import ModelConfig
from urchin.runs.checkpoints import load_checkpoint, save_checkpoint
from urchin.runs.classifier import load_classifier
from urchin.runs.folder import FORMAT, Run
from urchin.runs.weights import named_arrays

STORED = Path(__file__).with_name("stored")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_stored_by_each_format_opens_whole(version):
    folder = STORED / f"format-{version}"
    expected = json.loads(folder.with_suffix(".json").read_text(encoding="utf-8"))
    run = Run.open(folder)
    assert run.config(Request).settings.model.region.neurons == 8
    assert run.metrics()[-1]["step"] == run.summary()["steps"]
    assert [*run.milestones(), *run.resumable(), "final"] == list(expected["bits"])
    for name, bits in expected["bits"].items():
        trained = urchin.load(folder, None if name == "final" else name)
        assert trained.surprisal(expected["text"]).bits.sum() == pytest.approx(bits, rel=1e-5)

    settings, last = run.config(Request).settings, run.checkpoint(run.resumable()[-1])
    start, _, steps = plan_training(settings, trained.config, trained.token_counts)
    assert load_checkpoint(last, jax.eval_shape(start)).step == steps  # so it could be resumed


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_classifier_stored_by_each_format_opens(version):
    folder = STORED / f"classifier-{version}"
    expected = json.loads(folder.with_suffix(".json").read_text(encoding="utf-8"))
    found = load_classifier(folder).probabilities([expected["series"]])[0]
    assert found.tolist() == pytest.approx(expected["probabilities"], rel=1e-5)


def test_a_moved_run_opens_and_its_last_checkpoint_is_its_final_model(own_run, finished_run):
    last = urchin.load(own_run, Run.open(own_run).resumable()[-1]).model
    assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), last, urchin.load(finished_run).model))


def test_the_same_call_leaves_a_finished_run_alone_and_a_different_one_is_refused(own_run, english_file, tiny_config):
    text, before, track = urchin.open_corpus(english_file), contents(own_run), TRACKS["strict-small"]
    urchin.train_language_model(own_run, text, None, tiny_config, track=track)
    with pytest.raises(urchin.UrchinError, match=r"settings\.seed is 0 there and 1 here"):
        urchin.train_language_model(own_run, text, None, tiny_config.with_settings({"seed": 1}), track=track)
    with pytest.raises(urchin.UrchinError, match="train_text is"):
        urchin.train_language_model(own_run, text.trim(5000), None, tiny_config, track=track)
    assert contents(own_run) == before


def test_a_folder_of_other_files_is_refused(tmp_path, tiny_config):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(urchin.UrchinError, match="not a run"), Run.claim(tmp_path, "language", tiny_config):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_two_trainers_cannot_share_a_folder(tmp_path, tiny_config):
    second = Run.claim(tmp_path, "language", tiny_config)
    with Run.claim(tmp_path, "language", tiny_config), pytest.raises(urchin.UrchinError, match="Another"), second:
        pass


def test_a_run_that_fails_at_once_does_not_block_the_corrected_one(tmp_path, english_file, tiny_config):
    config = tiny_config.with_settings({"model.vocab_size": 10})
    with pytest.raises(urchin.UrchinError, match="vocabulary size"):
        urchin.train_language_model(tmp_path, urchin.open_corpus(english_file), None, config)
    with Run.claim(tmp_path, "language", tiny_config) as run:
        assert run.config(urchin.TrainConfig) == tiny_config


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: edit(run / "run.json", lambda r: r.update(format=99, kind=[])), "format 99"),
        (lambda run: (run / "run.json").write_text("{"), "Cannot read .*run.json"),
        (lambda run: (run / "model.safetensors").write_bytes(b"short"), "model.safetensors is missing or damaged"),
        (lambda run: edit(run / "model.json", lambda r: r["model"]["region"].update(neurons=9)), "embedding is"),
        (
            lambda run: edit(run / "model.json", lambda r: r["model"].update(kind="os.system")),
            "tag .os.system",
        ),
        (lambda run: train_tokenizer(Corpus.from_texts(["other text"]), 300).save(run), "not the one"),
    ],
)
def test_damage_is_named(own_run, damage, message):
    damage(own_run)
    with pytest.raises(urchin.UrchinError, match=message):
        urchin.load(own_run)


def test_every_architecture_keeps_the_stored_names_and_shapes_of_its_arrays():
    stored = [record for file in STORED.glob("architectures-*.json") for record in json.loads(file.read_bytes())]
    for record in stored:
        config = convert(record["model"], ModelConfig)
        arrays = named_arrays(jax.eval_shape(config.build, jax.random.key(0)))
        assert {name: list(array.shape) for name, array in arrays.items()} == record["arrays"]
    stock = {tag for tag, kind in ModelConfig.kinds().items() if kind.__module__.startswith("urchin.")}
    assert {record["model"]["kind"] for record in stored} == stock


@pytest.mark.parametrize("name", ["rate [0.1]", "back\\slash", "gs:", "100% #1?"])
def test_a_checkpoint_in_an_awkward_folder_opens_there_and_after_a_move(name, tmp_path):
    arrays = {"weight": jax.numpy.arange(3.0)}
    save_checkpoint(tmp_path / name / "step_1", arrays)
    assert load_checkpoint(tmp_path / name / "step_1", arrays)["weight"].tolist() == [0, 1, 2]
    (tmp_path / name).rename(tmp_path / "plain")
    assert load_checkpoint(tmp_path / "plain/step_1", arrays)["weight"].tolist() == [0, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


def test_what_a_killed_save_left_is_cleared_by_the_next(own_run, english_file, tiny_config):
    run = Run.open(own_run)
    left = run.checkpoint("step_3" + TMP_DIR_SUFFIX)
    for finished in (run.checkpoint(run.resumable()[-1]), run.weights):
        finished.rename(left if finished.is_dir() else own_run / "old")
    urchin.train_language_model(
        own_run, urchin.open_corpus(english_file), None, tiny_config, track=TRACKS["strict-small"]
    )
    assert run.weights.read_bytes() == (own_run / "old").read_bytes()
    assert not left.exists()
