import hypothesis
import jax
import pytest

hypothesis.settings.register_profile("explore", max_examples=30)


@pytest.fixture(autouse=True)
def forget_compilations():
    """Exploring compiles thousands of programs, which would exhaust the process's memory maps."""
    yield
    if hypothesis.settings.get_current_profile_name() == "explore":
        jax.clear_caches()
