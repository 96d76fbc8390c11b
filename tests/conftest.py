import os
import shutil
from pathlib import Path

import jax
import pytest

# The models here are so small that optimising their code takes longer than running it. Child processes inherit this.
QUICK_EMITTER = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + QUICK_EMITTER)

TINY = {"model.vocab_size": 400, "model.region.neurons": 16, "batch_size": 8, "length": 32, "objective.rivals": 128}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests leave the user's own cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URCHIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora and test sets."""
    if "URCHIN_DATA" not in os.environ:
        pytest.skip("URCHIN_DATA is not set")
    return Path(os.environ["URCHIN_DATA"]).resolve()


@pytest.fixture(scope="session")
def english_file(tmp_path_factory):
    """60 kB of the reference prose that Python ships."""
    from pydoc_data.topics import topics

    lines = [" ".join(paragraph.split()) for text in topics.values() for paragraph in text.split("\n\n")]
    path = tmp_path_factory.mktemp("text") / "corpus.txt"
    path.write_text("\n".join(filter(None, dict.fromkeys(lines)))[:60_000] + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def tiny_settings():
    return TINY | {"epochs": 2}


@pytest.fixture(scope="session")
def tiny_config(tiny_settings):
    import urchin

    return urchin.PRESETS["tuned"].with_settings(tiny_settings)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, english_file, tiny_config):
    """A tiny trained run. Tests that change it take `own_run`."""
    import urchin
    from urchin.data.tracks import TRACKS

    out, text = tmp_path_factory.mktemp("runs") / "tiny", urchin.open_corpus(english_file)
    return urchin.train_language_model(out, text, None, tiny_config, track=TRACKS["strict-small"]).path


@pytest.fixture
def own_run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "a moved rún")
