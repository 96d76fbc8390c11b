import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests.analysis.untrained import SPIKING, TEXT, Settings, build, make_run, tokenizer
from urchin.analysis.report import write_report
from urchin.cli import main
from urchin.experiments.evaluation import evaluate_tasks
from urchin.models import GRUConfig, SpikeGPTConfig
from urchin.runs.folder import Run
from urchin.runs.text_model import TextModel

AWKWARD = '<script>alert("&amp;")</script> $x^$ \x01 我们去公园'


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawings = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.drawings.append(" ".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.text += data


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
    assert json.loads(capsys.readouterr().out)["operations"]["dense"] == 3100


@pytest.mark.parametrize(
    ("config", "drawings"),
    [(GRUConfig(vocab_size=300, width=8), 1), (SpikeGPTConfig(vocab_size=300, width=8, depth=1), 5)],
)
def test_other_architectures_get_the_parts_that_they_have(tmp_path, config, drawings):
    page = Parsed(write_report(make_run(tmp_path, config)))
    assert len(page.drawings) == drawings
    assert "Cost of a token" in page.text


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
        (["--html", "run.json"], "is not a page"),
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
