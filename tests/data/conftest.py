import random

import pytest

from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("URCHIN_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def prose():
    """Makes numbered lines of ten words each, so that every line is distinct, with a heading before each document."""
    words = "the a cat dog sat ran on under mat don't Mary's café naïve 你好 世界 quickly, slowly. 1984".split()  # noqa: SIM905

    def make(lines, per_document=None, tag="line"):
        choose, text = random.Random(lines).choices, []
        for i in range(lines):
            if per_document and i % per_document == 0:
                text.append(f"= = = {tag}{i} = = =\n")
            text.append(f"{tag}{i} {' '.join(choose(words, k=9))}\n")
        return "".join(text)

    return make


@pytest.fixture(scope="session")
def text_of():
    return lambda corpus: "".join(block.text for file in corpus.files for block in file.blocks())


@pytest.fixture(scope="session")
def tokenizer(prose, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URCHIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        return train_tokenizer(Corpus.from_texts([prose(300)]), 400)
