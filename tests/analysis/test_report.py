import json

import pytest

from tests.analysis.pages import Parsed
from tests.analysis.untrained import SPIKING, TEXT, Settings, build, make_run, tokenizer
from urchin.analysis.report import write_report
from urchin.cli import main
from urchin.experiments.evaluation import evaluate_tasks
from urchin.models import GRUConfig, SpikeGPTConfig
from urchin.runs.folder import Run
from urchin.runs.text_model import TextModel

AWKWARD = '<script>alert("&amp;")</script> $x^$ \x01 我们去公园'


def test_the_page_shows_every_part_and_keeps_text_as_text(tmp_path, capsys):
    run = make_run(tmp_path / "<b>run")
    pairs = tmp_path / "data/full_eval/blimp_filtered/one.jsonl"
    pairs.parent.mkdir(parents=True)
    pairs.write_text('{"sentence_good": "the cat", "sentence_bad": "cat the"}')
    evaluate_tasks(run.path, tmp_path / "data", ["blimp"])
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    options = ["--text", AWKWARD, "--data", str(tmp_path / "text.txt"), "--json"]
    main(["inspect", str(run.path), "--html", str(tmp_path / "page.html"), *options])

    page = Parsed(tmp_path / "page.html")
    assert not page.tags & {"script", "b", "i", "link"}
    for expected in (AWKWARD, "<b>run", "<i>as typed</i>", "3.25", "65.23", "3,100", "Samples", "of text.txt"):
        assert expected in page.text
    for expected in ("loss", "inhibitory", "$", "我", "time constant", "from neuron", "spikes changed"):
        assert any(expected in drawing for drawing in page.drawings)
    assert page.text.index(AWKWARD) < page.text.index("Counted on") < page.text.index("3.25")
    assert json.loads(capsys.readouterr().out)["operations"]["dense"] == 3100


@pytest.mark.parametrize(
    ("config", "drawings"),
    [(GRUConfig(vocab_size=300, width=8), 1), (SpikeGPTConfig(vocab_size=300, width=8, depth=1), 5)],
)
def test_other_architectures_get_the_parts_that_they_have(tmp_path, config, drawings):
    page = Parsed(write_report(make_run(tmp_path, config)))
    assert len(page.drawings) == drawings
    assert "Cost of a token" in page.text


def test_a_runs_own_page_opens_with_its_dev_loss_and_reads_its_dev_text(tmp_path):
    run = make_run(tmp_path, dev_sample="she said that", dev_nats_per_token=3.0)
    rows = [{"step": n, "tokens": 1000 * n, "loss": 5 - n, "dev_loss": dev} for n, dev in enumerate([4, 2.5, 3])]
    run.write_metrics(rows)
    (tmp_path / "report.html").write_text("as an earlier release wrote it")
    page = Parsed(write_report(run))
    places = [page.text.index(part) for part in ("20.09", "lowest, 2.50, after 1,000", "she said that", "Settings")]
    assert places == sorted(places)
    assert "dev text" in page.drawings[0]


def test_a_model_that_was_never_saved_gets_a_page(tmp_path):
    page = Parsed(write_report(TextModel(build(), tokenizer()), tmp_path / "page.html"))
    assert "3,100" in page.text
    assert any("inhibitory" in drawing for drawing in page.drawings)


def test_a_run_that_is_no_language_model_gets_its_summary_and_curves(tmp_path):
    with Run.claim(tmp_path, "classifier", Settings()) as run:
        run.write_metrics([{"step": 1, "loss": 0.5, "valid_accuracy": None}, {"step": 2, "valid_accuracy": 80.0}])
        run.update_summary({"test_accuracy": 87.5, "classes": ["up", "down"]})
    page = Parsed(write_report(run))
    assert "87.5" in page.text and "up · down" in page.text
    assert "valid accuracy" in page.drawings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--html FILE"),
        (["--html", "run.json"], "did not write it"),
        (["--html", "page.html", "--text", "龙" * 2000], "up to 4,096"),
        (["--json", "--text", "龙" * 2000], "up to 4,096"),
        (["--json", "--text", ""], "empty"),
    ],
)
def test_a_mistake_ends_in_a_message_and_writes_nothing(tmp_path, monkeypatch, capsys, options, message):
    make_run(tmp_path, SPIKING)
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit):
        main(["inspect", ".", *options])
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
