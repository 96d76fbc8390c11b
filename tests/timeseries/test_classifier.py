import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import urchin
from benchmarks.mechanisms import MECHANISMS
from benchmarks.timeseries import train_each
from urchin.data.timeseries import Cases
from urchin.experiments.timeseries import ClassifierConfig, paper_split, train_classifier
from urchin.models import count_parameters
from urchin.runs.classifier import load_classifier
from urchin.runs.folder import Run

SMALL = ClassifierConfig().with_settings({"model.region.neurons": 12, "steps": 80, "patch": 3, "batch_size": 16})


@pytest.fixture(scope="module")
def run(tmp_path_factory, waves):
    train, test = waves.split((2, 1), 0)
    unseen = Cases.from_arrays(test.series[:1], ["still"])
    return train_classifier(tmp_path_factory.mktemp("run"), train, test + unseen, SMALL)


def test_it_learns_and_an_unseen_label_counts_as_wrong(run):
    summary = run.summary()
    assert summary["test_accuracy"] == pytest.approx(100 * 20 / 21)
    assert "still" in summary["notes"][0]
    assert (run.path / "report.html").exists()
    with pytest.raises(urchin.UrchinError, match="load_classifier"):
        urchin.load(run.path)


def test_modes_batches_and_streams_give_the_same_probabilities(run, waves):
    trained, series = load_classifier(run.path), waves.series[0]
    prefixes = [series[:end] for end in range(1, len(series) + 1)]
    expected = trained.probabilities(prefixes)
    assert np.ptp(expected[:, 0]) > 0.01
    np.testing.assert_allclose(list(trained.stream(series)), expected, atol=1e-5)
    np.testing.assert_allclose(trained.probabilities(prefixes, urchin.Parallel()), expected, atol=1e-5)


def test_the_benchmark_trains_the_same_model_and_a_gru_of_its_size(run, waves):
    splits, stored = [waves.split((2, 1), 0)], load_classifier(run.path).model
    np.testing.assert_allclose(train_each(SMALL, splits).trained.model.head.weight, stored.head.weight, atol=1e-5)
    gru = train_each(SMALL, splits, gru=True)
    assert count_parameters(gru.trained.model) == pytest.approx(count_parameters(stored), rel=0.1)
    assert gru.accuracies[0] > 90


def test_every_mechanism_trains_together_in_the_parallel_mode(waves):
    extra = {"objective.sweeps": 3, "objective.flip_penalty": 1.0, "objective.voltage_penalty": 0.01}
    found = train_each(SMALL.with_settings(MECHANISMS["all four"] | extra), [waves.split((2, 1), 0)])
    assert found.accuracies[0] > 90
    assert not found.trained.model.region.weights[6:, :6].any()


def test_the_papers_split_uses_each_case_once(waves):
    parts = paper_split(waves, 0)
    assert list(map(len, parts)) == [42, 9, 9]
    assert {id(series) for part in parts for series in part.series} == set(map(id, waves.series))


def test_the_recipe_repeats_the_papers_protocol(tmp_path, waves, monkeypatch, capsys):
    lines = [
        ":".join([*(",".join(map(str, channel)) for channel in series.T), label])
        for series, label in zip(waves.series, waves.labels, strict=True)
    ]
    for name, part in (("TRAIN", lines[:40]), ("TEST", lines[40:])):
        (tmp_path / f"Waves_{name}.ts").write_text("\n".join(["@classLabel true slow fast", "@data", *part]))
    monkeypatch.setattr("urchin.experiments.timeseries.PAPER_SEEDS", 2)
    options = ["--data", str(tmp_path), "--out", str(tmp_path / "run"), "--protocol", "paper", "--set", "steps=4"]
    monkeypatch.setattr(sys, "argv", ["recipe", *options])
    runpy.run_path(str(Path(__file__).parents[2] / "recipes/timeseries.py"), run_name="__main__")
    summary, seeds = Run.open(tmp_path / "run").summary(), [Run.open(tmp_path / f"run/seed_{n}") for n in (0, 1)]
    assert summary["test_accuracy"] == pytest.approx(np.mean([run.summary()["test_accuracy"] for run in seeds]))
    assert f"{summary['test_accuracy']:.1f} ±" in capsys.readouterr().out
