import errno
import os
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
import pytest

from urchin.data import cache as token_cache
from urchin.data.batches import batches, steps_per_epoch
from urchin.data.cache import TokenStream, tokenize
from urchin.data.corpus import Corpus, open_corpus
from urchin.data.locks import locked
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import UrchinError


@pytest.fixture
def builds(monkeypatch):
    calls, build = [], token_cache._build
    monkeypatch.setattr(token_cache, "_build", lambda *args: calls.append(args) or build(*args))
    return calls


def test_a_stream_knows_its_files_and_documents(tokenizer):
    texts = {"a": "the cat\n= = = B = = =\ncafé\n", "b": "dog\n"}
    stream = tokenize(Corpus.from_texts(texts), tokenizer)
    for file, text in zip(stream.files, texts.values(), strict=True):
        assert tokenizer.decode(stream.tokens[file.start : file.stop]) == text
        assert file.bytes == len(text.encode())
    inputs, targets, reset = stream.window(0, 1000)
    assert inputs.tolist() == [tokenizer.separator, *targets[:-1]]
    assert np.flatnonzero(reset).tolist() == [0, len(tokenizer.encode("the cat\n")), stream.files[1].start]
    assert stream.counts()[tokenizer.separator] == 4 and stream.counts().sum() == len(stream)


def test_the_cache_follows_content_and_tokenizer_not_paths_or_times(tokenizer, tmp_path, builds):
    (old := tmp_path / "old.txt").write_text("the cat\n")
    tokenize(open_corpus(old), tokenizer)
    new = old.rename(tmp_path / "new.txt")
    assert tokenize(open_corpus(new), tokenizer).files[0].name == "new.txt"
    assert len(builds) == 1
    before = new.stat()
    new.write_text("the dog\n")
    os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
    for each in (tokenizer, train_tokenizer(open_corpus(new))):
        assert each.decode(tokenize(open_corpus(new), each).tokens) == "the dog\n"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + b"\x07\x00" + data[202:],
        lambda data: data[:-20] + b"\x07" + data[-19:],
    ],
    ids=["empty", "truncated", "tokens altered", "index altered"],
)
def test_a_damaged_entry_is_rebuilt(damage, tokenizer, prose, cache, builds):
    corpus = Corpus.from_texts([prose(50, per_document=5)])
    expected = tokenize(corpus, tokenizer).window(0, 10_000)
    [entry] = [path for path in (cache / "tokens").iterdir() if not path.suffix]
    content = entry.read_bytes()
    entry.unlink()
    entry.write_bytes(damage(content))
    (leftover := entry.with_name(f".{entry.name[:40]}.1.partial")).touch()
    np.testing.assert_array_equal(tokenize(corpus, tokenizer).window(0, 10_000), expected)
    assert len(builds) == 2 and not leftover.exists()


def test_of_several_callers_one_builds(tokenizer, prose, builds):
    corpus = Corpus.from_texts([prose(2000)])
    with ThreadPoolExecutor(4) as pool:
        streams = list(pool.map(lambda _: tokenize(corpus, tokenizer), range(4)))
    assert len(builds) == 1 and len({stream.tokens.tobytes() for stream in streams}) == 1


def test_a_full_disk_is_reported_and_leaves_nothing_behind(tokenizer, cache, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UrchinError, match=r"URCHIN_CACHE.*No space left"):
        tokenize(Corpus.from_texts(["the cat"]), tokenizer)
    assert {path.suffix for path in (cache / "tokens").iterdir()} <= {".lock"}


def test_a_file_system_without_locks_is_named_as_the_cause(tokenizer, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(UrchinError, match="has no file locks"):
        tokenize(Corpus.from_texts(["the cat"]), tokenizer)


def test_a_held_lock_is_refused_on_request(tmp_path):
    with locked(tmp_path / "lock"), pytest.raises(UrchinError, match="In use"), locked(tmp_path / "lock", "In use."):
        pass


def numbered(size):
    """A stream whose tokens are their own positions, with a document every seven."""
    return TokenStream(np.arange(size), np.arange(0, size, 7), (), size, size, size - 1)


@pytest.mark.parametrize("size", [1, 5, 31, 32, 33, 1000])
def test_every_epoch_has_each_token_once_in_its_context(size):
    stream = numbered(size)
    dataset, steps = batches(stream, 4, 8, seed=3), steps_per_epoch(stream, 4, 8)
    for epoch in range(3):
        rows = [dataset[epoch * steps + step] for step in range(steps)]
        assert all(batch.weight.any() and batch.tokens.shape == (4, 8) for batch in rows)
        tokens, targets, reset, weight = map(np.concatenate, zip(*rows, strict=True))
        real = weight == 1
        assert sorted(targets[real]) == list(range(size))
        assert (tokens == (targets - 1) % size)[real].all()
        assert (reset == (targets % 7 == 0))[real].all()
        follows = real[:, :-1] & (targets[:, 1:] == targets[:, :-1] + 1)
        assert (follows | reset[:, 1:])[real[:, 1:]].all()


def test_a_batch_depends_on_its_seed_and_index_alone():
    stream = numbered(3200)
    dataset = batches(stream, 4, 8, seed=0)
    in_order = [dataset[index].targets for index in range(301)]
    np.testing.assert_array_equal(batches(stream, 4, 8, seed=0)[300].targets, in_order[300])
    assert (batches(stream, 4, 8, seed=1)[300].targets != in_order[300]).any()
    assert len({in_order[100 * epoch][0, 0] % 8 for epoch in range(4)}) == 4
    assert (in_order[0] // 16 != in_order[100] // 16).any()


def test_hosts_hold_the_rows_of_one_global_batch():
    stream = numbered(1000)
    parts = [batches(stream, 6, 8, 0, shard=(host, 3))[25].targets for host in range(3)]
    np.testing.assert_array_equal(np.concatenate(parts), batches(stream, 6, 8, 0)[25].targets)
    with pytest.raises(UrchinError, match="equal share"):
        batches(stream, 6, 8, 0, shard=(0, 4))


def test_grain_can_prefetch_the_batches():
    dataset = batches(numbered(100), 2, 8, 0)
    prefetched = [batch.targets for batch in dataset[5:9].to_iter_dataset()]
    np.testing.assert_array_equal(prefetched, [dataset[index].targets for index in range(5, 9)])
