import pytest

from tests.analysis.untrained import make_run
from urchin.cli import main


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A Hugging Face folder with two checkpoints."""
    root = tmp_path_factory.mktemp("export")
    run = make_run(root / "a <b>_run_", checkpoints=["chck_1M", "chck_2M"], notes=["[see](this)\n# too"])
    main(["export", str(run.path), "--to", "hf", "--out", str(root / "model")])
    return root / "model"
