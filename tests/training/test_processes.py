"""Kills, several devices and several hosts, each in real processes."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import urchin
from urchin.runs.folder import Run

SCRIPT = Path(__file__).with_name("train_once.py")


@pytest.fixture
def start(english_file, tiny_settings, tmp_path):
    def launch(out, *rest, settings=None):
        command = [
            sys.executable,
            SCRIPT,
            out,
            english_file,
            json.dumps(tiny_settings | (settings or {})),
            *map(str, rest),
        ]
        cache = {"URCHIN_CACHE": f"{out}-cache"}
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=os.environ | cache)

    return launch


def finish(process):
    output = process.communicate(timeout=280)[0]
    assert process.returncode == 0, output.decode()


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_a_run_killed_at_random_moments_ends_with_the_unbroken_weights(start, tmp_path, kills):
    finish(start(tmp_path / "unbroken", 1))
    expected, out, rng = (tmp_path / "unbroken/model.safetensors").read_bytes(), tmp_path / "killed", random.Random(0)
    while kills:
        with start(out, 1) as process:
            process.stdout.readline()
            try:
                assert process.wait(rng.uniform(0, 1) ** 2 * 6) == 0, process.stdout.read().decode()
            except subprocess.TimeoutExpired:
                process.kill()
                kills -= 1
                continue
        assert (out / "model.safetensors").read_bytes() == expected
        shutil.rmtree(out)
        shutil.rmtree(f"{out}-cache")
    finish(start(out, 1))
    assert (out / "model.safetensors").read_bytes() == expected


def test_more_devices_and_hosts_give_the_same_losses_and_a_checkpoint_that_one_device_opens(
    start, tmp_path, english_file, tiny_config
):
    # Few steps in float32, since a different order of summation flips a spike sooner or later.
    settings = {"tokens": 5 * 256, "objective.products": "float32", "accumulate": 2}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    processes = [start(tmp_path / "hosts", 2, port, host, settings=settings) for host in (0, 1)]
    for process in [*processes, start(tmp_path / "devices", 4, settings=settings)]:
        finish(process)
    text, config = urchin.open_corpus(english_file), tiny_config.with_settings(settings)
    expected = [row["loss"] for row in urchin.train_language_model(tmp_path / "one", text, None, config).metrics()]
    for name in ("hosts", "devices"):
        run = Run.open(tmp_path / name)
        np.testing.assert_allclose([row["loss"] for row in run.metrics()], expected, rtol=1e-4)
        final = run.weights.read_bytes()
        run.weights.unlink()
        assert urchin.train_language_model(run.path, text, None, config).weights.read_bytes() == final
