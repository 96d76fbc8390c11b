import itertools
import resource
import tracemalloc

import numpy as np
import pytest

import urchin


@pytest.fixture(scope="module")
def trained(finished_run):
    return urchin.load(finished_run)


def test_ten_times_the_text_is_scored_in_the_same_memory(trained, english_file, tmp_path):
    def peak(copies):
        path = tmp_path / f"{copies}.txt"
        path.write_bytes(english_file.read_bytes() * copies)
        trained.score(path)  # compiles, and fills the token cache
        tracemalloc.start()
        tokens = trained.score(path).tokens
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return tokens, most

    (few, small), (many, large) = peak(1), peak(10)
    assert many == 10 * few
    assert large < small + 4 * many  # less than one more float32 a token


@pytest.mark.slow
def test_a_stream_of_ten_million_tokens_stays_finite_and_steady(trained, english_file):
    line, means, peaks = english_file.read_text(encoding="utf-8"), [], []
    for scored in itertools.islice(
        trained.stream(itertools.repeat(line)), 10**7 // len(trained.tokenizer.encode(line)) + 1
    ):
        means.append(scored.bits.mean())
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    np.testing.assert_allclose(means, means[0], rtol=1e-2, equal_nan=False)
    assert peaks[-1] < 1.05 * peaks[10]
