import struct
import sys
from unittest.mock import patch

import pytest

from urchin.cli import main
from urchin.errors import UrchinError
from urchin.runs.folder import Run
from urchin.training import trackers


def test_the_option_sends_every_logged_value_to_tensorboard(tmp_path, english_file, tiny_settings):
    schema = pytest.importorskip("tensorboardX.proto.event_pb2")
    settings = [f"--set={name}={value}" for name, value in tiny_settings.items()]
    with patch("urchin.write_report"):  # which takes longer than the rest
        main(["train", "--data", str(english_file), "--out", str(tmp_path), "--tracker", "tensorboard", *settings])
    (file,) = (tmp_path / "tensorboard").iterdir()
    content, events = file.read_bytes(), []
    while content:  # a record is its length, a checksum, the event and another checksum
        (size,) = struct.unpack_from("<Q", content)
        events.append(schema.Event.FromString(content[12 : 12 + size]))
        content = content[16 + size :]
    found = {(event.step, value.tag): value.simple_value for event in events for value in event.summary.value}
    logged = {(row["step"], name): value for row in Run.open(tmp_path).metrics() for name, value in row.items()}
    assert found == pytest.approx(logged)
    assert {"loss", "dev_loss"} <= {name for _, name in found}


@pytest.mark.slow
def test_wandb_gets_each_metric_at_its_step(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_DIR", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    wandb = pytest.importorskip("wandb")
    with trackers.wandb("test") as log:
        log(3, {"loss": 2.5})
        log(7, {"loss": 1.5})
        assert (wandb.run.summary["loss"], wandb.run.step) == (1.5, 8)
    assert wandb.run is None


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UrchinError, match="pip install wandb"), trackers.wandb():
        pass
