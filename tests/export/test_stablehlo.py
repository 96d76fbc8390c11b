import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend

import urchin
from tests.analysis.untrained import SPIKING, build, make_run, tokenizer
from urchin.cli import main
from urchin.inference.generation import Sampling, generate
from urchin.models import EventsConfig, GRUConfig, SpikeGPTConfig, TransformerConfig

EXAMPLE = Path(__file__).parents[2] / "docs/examples/run_with_iree.py"
WITHOUT_JAX = "import runpy, sys; sys.modules.update(jax=None, urchin=None); runpy.run_path(sys.argv.pop(1))"
EVENTS = EventsConfig(vocab_size=300, width=16, depth=1, routes=2)
OTHERS = [
    GRUConfig(vocab_size=300, width=8),
    SpikeGPTConfig(vocab_size=300, width=8, depth=2),
    TransformerConfig(vocab_size=300, width=8, depth=2, heads=2, context=4),
]


@pytest.mark.parametrize("config", [SPIKING, *(pytest.param(other, marks=pytest.mark.slow) for other in OTHERS)])
def test_iree_continues_a_prompt_with_our_tokens(tmp_path, config):
    compiler, out = pytest.importorskip("iree.compiler"), tmp_path / "step"
    main(["export", str(make_run(tmp_path / "run", config).path), "--to", "stablehlo", "--out", str(out)])
    compiler.compile_file(str(out / "step.mlir"), target_backends=["llvm-cpu"], output_file=str(out / "step.vmfb"))
    command = [sys.executable, "-c", WITHOUT_JAX, EXAMPLE, out, "--prompt", "the cat\nsat", "--tokens", "30"]
    theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["tokens"]
    prompt = [tokenizer().separator, *tokenizer().encode("the cat\nsat")]
    ours = next(generate(build(config), prompt, 30, jax.random.key(0), Sampling(temperature=0.0))).tolist()
    assert theirs == ours
    assert len(set(ours)) > 2


def in_iree(program):
    binary = pytest.importorskip("iree.compiler").compile_str(program, target_backends=["llvm-cpu"])
    return pytest.importorskip("iree.runtime").load_vm_flatbuffer(binary, driver="local-sync").main


def in_xla(program):
    step = get_backend().compile_and_load(program, jax.devices()[:1])
    return lambda *arguments: step.execute(jax.device_put(list(arguments)))


@pytest.mark.parametrize(("load", "events"), [(in_iree, False), (in_xla, True)])
def test_the_spike_driven_step_gives_our_logits(tmp_path, load, events):
    lm, out = urchin.quantise(urchin.TextModel(build(EVENTS), tokenizer())), tmp_path / "step"
    urchin.export_stablehlo(lm, out, events=events)
    step, state = load((out / "step.mlir").read_text()), list(np.load(out / "rest.npz").values())
    for token in (tokens := np.int32([5, 9, 5, 9, 5])):
        logits, *state = step(np.array(token), *state)
    expected = jax.jit(lambda model, tokens: model.head(model(model.rest(), tokens)[1][-1]))(lm.model, tokens)
    np.testing.assert_allclose(np.asarray(logits), expected, atol=1e-4)
