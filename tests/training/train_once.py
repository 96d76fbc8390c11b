"""Train the tiny model in a process of its own: OUT TEXT SETTINGS DEVICES [PORT HOST]."""

import json
import sys

import jax

out, text, settings, devices, *cluster = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", 1 if cluster else int(devices))
if cluster:
    jax.distributed.initialize(
        f"127.0.0.1:{cluster[0]}", 2, int(cluster[1]), coordinator_bind_address=f"127.0.0.1:{cluster[0]}"
    )

import urchin  # noqa: E402
from urchin.training import Placement, loop  # noqa: E402

if not cluster and devices == "1":
    # Save as often as possible, so that kills land inside checkpoint writes.
    save = loop._save
    loop._save = lambda *args: 0 * save(*args)
    loop.fit.__kwdefaults__.update(save_every=0.0, log_every=16)
print("ready", flush=True)
config = urchin.PRESETS["tuned"].with_settings(json.loads(settings))
placement = Placement(int(devices), 100, own_cluster=bool(cluster))
run = urchin.train_language_model(out, urchin.open_corpus(text), None, config, placement=placement)
if cluster:  # the first host is alone by now, so nothing that it does waits for the others or keeps them waiting
    assert jax.process_count() == 1
    urchin.load(run.path, run.resumable()[-1]).surprisal("The")
