import bz2
import csv
import gzip
import json
import lzma
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urchin.data import blocks
from urchin.data.corpus import Corpus, open_corpus
from urchin.data.demo import demo_corpus
from urchin.data.outputs import write_output
from urchin.errors import UrchinError

SAVED_AS = {
    "crlf.txt": lambda text: text.replace("\n", "\r\n").encode(),
    "cr.txt": lambda text: text.replace("\n", "\r").encode(),
    "bom.txt": lambda text: text.encode("utf-8-sig"),
    "empty rows.txt": lambda text: ("\n" + text.replace("\n", "\n\n \t\n")).encode(),
    "no final newline é.train": lambda text: text[:-1].encode(),
    "PACKED.TXT.GZ": lambda text: gzip.compress(text.encode()),
    "a.txt.bz2": lambda text: bz2.compress(text.encode()),
    "a.xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_is_the_clean_corpus(name, tmp_path, prose, text_of):
    text = prose(600, per_document=20)
    (tmp_path / name).write_bytes(SAVED_AS[name](text))
    corpus, clean = open_corpus(tmp_path), Corpus.from_texts([text])
    assert text_of(corpus) == text
    assert corpus.words == len(text.split())
    assert [part.fingerprint for part in corpus.split_dev()] == [part.fingerprint for part in clean.split_dev()]


def test_stray_files_are_skipped_and_namesakes_stay_apart(tmp_path, caplog):
    strays = [".DS_Store", "README.md", "readme.txt", "LICENSE", "a.txt~", "index.tsv", ".git/x.txt", "__MACOSX/a.txt"]
    for name in ["b/a.txt", "a/a.txt", "license_plates.txt", *strays]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [file.name for file in open_corpus(tmp_path).files] == ["a/a.txt", "b/a.txt", "license_plates.txt"]
    assert "skipped index.tsv (" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": b"\x1f\x8b\x08\x00"}, "a.txt holds binary data"),
        ({"a.txt": "\u0434\u0430".encode("utf-16")}, "a.txt, line 1: .*UTF-16"),
        ({"a.csv": b"text,Split\none,train\ntwo,val\n"}, r"training text \(train\) and held-out text \(val\)"),
        ({"a.txt": b"fine\n\ncaf\xe9\n"}, r"a.txt, line 3: byte 0xE9 is not UTF-8.*iconv"),
        ({"a.txt": "hello".encode("utf-16")}, "line 1: byte 0xFF"),
        ({"a.txt": "hello".encode("utf-16-le")}, "line 1: byte 0x00"),
        ({"a.txt.gz": gzip.compress(b"hello\n" * 99)[:-9]}, "not a whole gzip file"),
        ({"a.parquet": b"PAR1 cut short"}, "a.parquet as Parquet"),
        ({"a.txt": b" \n\n"}, "is empty"),
        ({"a.pdf": b"x"}, "no corpus files"),
        ({"a.zip": b"PK\x03\x04"}, r"a .zip archive. Unpack"),
        ({"a.tar.gz": b""}, r"a .tar archive. Unpack"),
        ({"a.txt.xz": lzma.compress(b"hello\n" * 99)[:-9]}, "not a whole xz file"),
        ({"a.txt.bz2": b"hello"}, "not a whole bz2 file"),
        ({"a.jsonl": b'{"text": "a"}\n{"text": 3}'}, "line 2: `text` holds int"),
        ({"a.jsonl": b'{"text": "a"}\n{"body": "b"}'}, "line 2 has no column `text`"),
        ({"run.json": b"{}", "a.txt": b"x"}, "is a run folder"),
        ({"a.txt": b"x", "a.txt.gz": gzip.compress(b"x")}, "a.txt and a.txt.gz"),
    ],
)
def test_a_bad_corpus_is_refused_with_its_cause(files, message, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UrchinError, match=message):
        open_corpus(tmp_path)


def folder_of(path, names):
    for name in names.split():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(name)
    return path


@pytest.mark.parametrize(
    "names",
    [
        "train/a.txt dev/a.txt",
        "a.train a.dev",
        "train.txt val.txt",
        "wiki_train.txt wiki_test.txt",
        "books-training.txt wiki-eval-2.txt",
        "wiki_train.txt wiki_testing.txt",
        "wiki_training.txt wiki_development.txt",
        "pretrain.txt wiki_val.txt",
        "train.txt newstest2014.txt",
        "trn.txt tst.txt",
        "train_10M/a.txt dev/b.txt",
        "TrainSet.txt DevSet.txt",
        "wikitrain.txt wikitest.txt",
        "wiki.txt wiki_heldout.txt",
        "corpus.txt validation.txt",
        "train-00001-of-00002.txt test-00000-of-00001.txt",
        "train/a.txt train/test/b.txt",
    ],
)
def test_held_out_text_beside_training_text_is_refused(names, tmp_path):
    training, held_out = names.split()
    with pytest.raises(UrchinError, match=rf"training text \({training}\) and held-out text \({held_out}\)"):
        open_corpus(folder_of(tmp_path, names))


@pytest.mark.parametrize(
    "names",
    [
        "a.dev b.dev",
        "dev.txt test.txt",
        "emma.txt the_acid_test.txt",
        "train.txt contest.txt devil.txt",
        "dog_training.txt child_development.txt",
    ],
)
def test_text_of_one_kind_is_read_whatever_its_titles(names, tmp_path):
    assert [file.name for file in open_corpus(folder_of(tmp_path, names)).files] == sorted(names.split())


def test_runs_exports_and_the_cache_are_not_corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("URCHIN_CACHE", str(tmp_path / "kept"))
    ours = "runs/a/run.json runs/a/checkpoints/d/5f hf/model.safetensors hf/requirements.txt kept/tokens/ab"
    assert [file.name for file in open_corpus(folder_of(tmp_path, f"a.txt {ours}")).files] == ["a.txt"]


def test_dev_text_that_is_named_may_lie_in_the_folder(tmp_path):
    dev = folder_of(tmp_path, "train.txt val.txt") / "val.txt"
    train = open_corpus(tmp_path, held_out=dev).without(open_corpus(dev))
    assert [file.name for file in train.files] == ["train.txt"]
    with pytest.raises(UrchinError, match=r"held-out text \(test.txt\)"):
        open_corpus(folder_of(tmp_path, "test.txt"), held_out=dev)


def test_an_output_in_the_folder_is_not_corpus(tmp_path):
    write_output(folder_of(tmp_path, "a.txt") / "surprisal.csv", "text,word\nthe cat,the\n")
    assert [file.name for file in open_corpus(tmp_path).files] == ["a.txt"]


def test_parquet_with_two_splits_is_refused(tmp_path):
    pq.write_table(pa.table({"text": ["one", "two"], "split": ["test", "train"]}), tmp_path / "a.parquet")
    with pytest.raises(UrchinError, match="by its column `split`"):
        open_corpus(tmp_path)


@pytest.mark.parametrize("name", ["a.csv", "lone.csv", "a.tsv", "a.jsonl", "a.ndjson"])
def test_a_tables_text_column_is_the_corpus_that_parquet_gives(name, tmp_path):
    texts = ['She said "no", twice.\nThen she left.', "", "None", "é; 中"]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    rows = [{"Text": text} | ({} if "lone" in name else {"id": n}) for n, text in enumerate(texts)]
    (folder := tmp_path / "tables").mkdir()
    with (folder / name).open("w", encoding="utf-8", newline="") as file:
        if "json" in name:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file, delimiter="\t" if "tsv" in name else ",").writerows([rows[0], *map(dict.values, rows)])
    expected = open_corpus(tmp_path / "a.parquet").fingerprint
    assert open_corpus(folder).fingerprint == open_corpus(folder / name).fingerprint == expected


def test_a_file_that_changes_in_use_is_noticed(tmp_path, text_of):
    (path := tmp_path / "a.txt").write_text("one\ntwo\n")
    corpus = open_corpus(path)
    path.write_text("one\ntwo\nthree\n")
    with pytest.raises(UrchinError, match="changed while"):
        text_of(corpus)


def test_dev_text_is_whole_documents(prose, text_of):
    text = prose(2000, per_document=10)
    train, dev = Corpus.from_texts([text]).split_dev()

    def documents(text):
        return ("\n" + text[:-1]).split("\n= = = ")[1:]

    assert sorted(documents(text_of(train)) + documents(text_of(dev))) == sorted(documents(text))
    assert dev.words == pytest.approx(0.05 * len(text.split()), rel=0.1)


def test_dev_text_of_an_unmarked_file_is_contiguous_stretches_and_each_gap_opens_a_document(prose):
    train, dev = Corpus.from_texts([prose(3000)]).split_dev()
    for part in (train, dev):
        last = None
        for block in part.files[0].blocks():
            numbers = [int(line.split()[0][4:]) for line in block.text.splitlines()]
            assert block.opens_document == (numbers[0] - 1 != last)
            last = numbers[-1]
    assert sum(block.opens_document for block in dev.files[0].blocks()) <= 7
    assert dev.words == pytest.approx(1500, rel=0.15)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(2, 80), st.sampled_from([None, 1, 30])), min_size=1, max_size=4),
    st.floats(0.01, 0.99),
)
def test_any_split_is_a_partition_with_text_on_both_sides(prose, text_of, files, share):
    corpus = Corpus.from_texts([prose(*file, tag=f"file{i}-") for i, file in enumerate(files)])
    rest, aside = corpus.split(share)
    assert rest.words > 0 and aside.words > 0
    assert sorted((text_of(rest) + text_of(aside)).splitlines()) == sorted(text_of(corpus).splitlines())


def test_a_dev_set_of_one_document_can_be_halved(prose):
    _, dev = Corpus.from_texts([prose(2000, per_document=100)]).split_dev()
    assert sum(block.opens_document for block in dev.files[0].blocks()) == 1
    first, second = dev.halve()
    assert first.words + second.words == dev.words
    assert first.words == pytest.approx(second.words, rel=0.2)


def test_one_heading_late_in_a_file_does_not_give_away_most_of_it(prose):
    corpus = Corpus.from_texts([prose(500) + "= = = End = = =\n" + prose(500, tag="more")])
    assert corpus.split_dev()[1].words == pytest.approx(0.05 * corpus.words, rel=0.3)


def test_one_short_line_cannot_be_split():
    with pytest.raises(UrchinError, match="--dev"):
        Corpus.from_texts(["just this"]).split_dev()


def test_trimming_takes_the_same_share_of_each_file_from_all_over_it(prose, text_of):
    corpus = Corpus.from_texts([prose(1000), prose(3000, tag="more")])
    trimmed = corpus.trim(20_000)
    assert 19_800 <= trimmed.words == len(text_of(trimmed).split()) <= 20_000
    assert [file.words for file in trimmed.files] == pytest.approx([5000, 15_000], rel=0.02)
    assert all(f"more{hundreds}" in text_of(trimmed) for hundreds in ("1", "2"))
    assert trimmed.fingerprint != corpus.fingerprint == corpus.trim(40_000).fingerprint


def test_a_parquet_row_is_a_document_counted_by_its_own_column(tmp_path, prose):
    rows = {"text": ["你好世界\r\n= = = x = = =", None, prose(50), "", "two words"], "num-tokens": [3, 9, 777, 0, None]}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", row_group_size=2)
    corpus = open_corpus(tmp_path)
    assert corpus.words == 3 + 777 + 2
    openings = [block.text[:4] for block in corpus.files[0].blocks() if block.opens_document]
    assert openings == ["你好世界", "line", "two "]


@pytest.mark.parametrize(
    ("rows", "message"),
    [({"body": ["a"]}, "no column `text`; it has: body"), ({"text": ["a", "b"], "num-tokens": [1, -1]}, "row 2")],
)
def test_a_bad_parquet_file_is_refused(rows, message, tmp_path):
    pq.write_table(pa.table(rows), tmp_path / "a.parquet")
    with pytest.raises(UrchinError, match=message):
        open_corpus(tmp_path)


def test_chinese_text_counts_a_word_for_each_han_character():
    assert Corpus.from_texts(["你好，lady gaga 2006年。"], "zh").words == 6
    assert Corpus.from_texts(["你好，lady gaga 2006年。"]).words == 3


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text("ab 中\t\n\r", min_size=1, max_size=60))
def test_cutting_long_lines_loses_and_adds_nothing(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "cut.txt").write_bytes(text.encode())
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "LONGEST_FRAGMENT", 5)
        found = list(blocks.file_blocks(path))
        assert found == list(blocks.text_blocks(text))
    read = "".join(block.text for block in found).split("\n")
    assert read[-1] == ""
    assert [line for line in read if line.strip()] == [line for line in lines if line.strip()]


def test_a_huge_line_is_counted_and_split_in_little_memory(tmp_path):
    (tmp_path / "a.txt").write_text("the quick brown fox " * 150_000)
    tracemalloc.start()
    corpus = open_corpus(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.words == 600_000
    assert peak < 2_000_000  # Its words as a list would take 35 MB.
    assert sum(part.words for part in corpus.split_dev()) == 600_000


def test_the_demo_corpus_is_a_megabyte_of_english_without_repeats(text_of):
    text = text_of(demo_corpus())
    paragraphs = [line for line in text.splitlines() if not line.startswith("= = =")]
    assert len(text) > 1_000_000
    assert len(set(paragraphs)) == len(paragraphs)
    assert text.split().count("the") > 0.04 * len(text.split())
