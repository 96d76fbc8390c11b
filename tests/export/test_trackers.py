import struct
import sys

import pytest

from urchin.errors import UrchinError
from urchin.training import trackers


def test_tensorboard_gets_each_metric_at_its_step(tmp_path):
    schema = pytest.importorskip("tensorboardX.proto.event_pb2")
    with trackers.tensorboard(tmp_path) as log:
        log(3, {"loss": 2.5})
        log(7, {"loss": 1.5})
    (file,) = tmp_path.iterdir()
    content, events = file.read_bytes(), []
    while content:  # a record is its length, a checksum, the event and another checksum
        (size,) = struct.unpack_from("<Q", content)
        events.append(schema.Event.FromString(content[12 : 12 + size]))
        content = content[16 + size :]
    found = [(event.step, value.tag, value.simple_value) for event in events for value in event.summary.value]
    assert found == [(3, "loss", 2.5), (7, "loss", 1.5)]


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
