import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora and test sets."""
    if "URCHIN_DATA" not in os.environ:
        pytest.skip("URCHIN_DATA is not set")
    return Path(os.environ["URCHIN_DATA"]).resolve()
