import csv
import io
import math
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urchin.data.csv_writing import write_csv
from urchin.data.tables import read_table
from urchin.errors import UrchinError

REQUIRED = ["sentence_good", "loss"]
quickly = settings(max_examples=150, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(text, required=(), name="a.csv"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(folder / name, required)

    return read


@pytest.mark.parametrize(
    "text",
    [
        'sentence_good,loss\n"Yes, café",1.5\nNone,2\n',
        '\ufeffSentence Good , LOSS\r\n\r\n"Yes, café", 1.5\r\n,\r\nNone,2',
        "sentence-good;loss\nYes, café;1,5\nNone;2\n",
        "sep=;\nsentence_good;loss;;\nYes, café;1,500;;\nNone;2;;\n",
        'Loss\n\nMy study, 2026,\nloss,sentence_good\n"1,5","Yes, café"\n2,None\n',
        "Title\t\nsentence_good\tloss\nYes, café\t15e-1\nNone\t2,0\n",
        '\ufeff{"Sentence Good": "Yes, café", "loss": 1.5}\r\n\r\n{"loss": "2", "Sentence Good": "None"}',
        '{"sentence_good": "Yes, café", "loss": 1.5}\n{"Loss": 2, "Sentence_Good": "None"}',
    ],
)
def test_a_table_as_people_save_it_is_the_clean_table(read, text):
    table = read(text, REQUIRED, "a.jsonl" if "{" in text else "a.csv")
    assert table.texts("sentence_good") == ["Yes, café", "None"]
    assert table.numbers("loss") == [1.5, 2]
    assert len(table.columns) == 2


def test_the_users_columns_cells_and_lines_are_kept(read):
    table = read('Study\n,Item ID,Word\n0,007,"a\nb"\n\n1,1e3,NA\n', [("sentence", "word")])
    assert table.rows == [{"": "0", "Item ID": "007", "Word": "a\nb"}, {"": "1", "Item ID": "1e3", "Word": "NA"}]
    assert table.lines == [3, 6]
    assert table.find("sentence", "item_id") == "Item ID"


@pytest.mark.parametrize("cells", [['"Hi," she said', "no"], ['"Hello', 'there"'], ["a, b; c", '5" nail']])
def test_quotation_marks_in_a_plain_tsv_or_a_lone_column_are_text(read, cells):
    assert read("id\tword\n" + "".join(f"1\t{cell}\n" for cell in cells), ["word"]).texts("word") == cells
    assert read("word\n" + "\n".join(cells), ["word"]).texts("word") == cells


@pytest.mark.parametrize(
    ("rows", "cells"),
    [
        ('id\tword\n1\tsaid\n1\t"no"', ["said", '"no"']),
        ('id\tword\n1\tsaid,\n1\t"no,"', ["said,", '"no,"']),
        ('id\tword\n1\tsaid,\n1\t"""no"""', ["said,", '"no"']),
        ('id\tword\n1\tsaid\n1\t"no, twice"', ["said", "no, twice"]),
        ('"id"\t"word"\n1\t"said"\n1\t"no"', ["said", "no"]),
    ],
)
def test_a_tsv_is_quoted_only_if_a_csv_writer_could_have_written_it(read, rows, cells):
    assert read(rows, ["word"], "a.tsv").texts("word") == cells


def test_columns_without_names_are_kept_apart(read):
    assert read("id,word,,\n1,a,b,c", ["word"]).rows == [{"id": "1", "word": "a", "column 3": "b", "column 4": "c"}]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ('a,b\n"1,234,567",x\n"2,500",x', [1234567, 2500]),
        ("a;b\n1.234;0,5\n2.500;1", [1234, 2500]),
        ("a;b\n4,125;2.5e14\n4,031;2.5e14", [4.125, 4.031]),
        ("a;b\n1.234;0.5\n2.500;1", [1.234, 2.5]),
        ("a;b\n1 234,5;x\n\u22121,5E+3;x", [1234.5, -1500]),
        ("a,b\n1.234,x\n0.500,x", [1.234, 0.5]),
        ('a,b\n1.234,"1,2"\n2.500,"3,4"', [1.234, 2.5]),
    ],
)
def test_the_decimal_mark_is_read_from_the_evidence(read, text, numbers):
    assert read(text, ["a"]).numbers("a") == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;x", "line 2: `a` is 1.234, which could be 1.234 or 1234"),
        ("a;b\n4,125;0.5", "line 2: `a` is 4,125, which could be 4.125 or 4125"),
        ('a,b\n"1,234",x', "line 2: .* could be"),
        ("a;b\n1,5;x\n2.5;x", "line 3"),
        ("a,b\n1,x\n\nNaN,x", "line 4: `a` is 'NaN'"),
        ("a,b\n1e999,x", "not a finite number"),
        ("a,b\n,x", "line 2: `a` is empty"),
        ("a,b\n1,5,x", "line 2: 3 cells under a header of 2"),
        ('a,b\n1,x\n2,"open\n3,x', "line 3: a cell's quotes"),
        ('a\tb\n1\t"no,"', "line 2: .* may be a quoted word"),
        ('{\n"a": 1}', "one JSON document"),
        ("a,a\n1,2", "two columns are called 'a'"),
        ("c,d\n1,2", "no column `a`; it has: c, d"),
        ("a,b\n", "no rows"),
        ("", "is empty"),
        (b"a,b\n1,caf\xe9", "line 2: byte 0xE9"),
        ('{"a": 1}\n{"a": }', "line 2: not JSON"),
        ('{"a": 1}\n[1]', "line 2: not a JSON object"),
        ('{"a": 1}\n{"b": 1}', "line 2: `a` is empty"),
        ('{"a": "\\ud800"}', "line 1: not JSON"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(UrchinError, match=message):
        read(text, ["a"], "a.jsonl" if text[:1] == "{" else "a.csv").numbers("a")


def test_missing_numbers_are_nan_only_on_request(read):
    first, *missing = read("a,b\n1,x\n,x\nNA,x", ["a"]).numbers("a", allow_missing=True)
    assert first == 1 and len(missing) == 2 and all(map(math.isnan, missing))


@quickly
@given(
    st.lists(st.text("ab,;\"' é\n=", max_size=8), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_spreadsheet_writes_is_read_back(read, cells, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("id", "text"), *enumerate(cells)])
    assert read(text.getvalue(), ["text"]).texts("text", allow_empty=True) == [cell.strip() for cell in cells]


@quickly
@given(
    st.lists(st.sampled_from([*'a1,;.\t\n\r"{}[]: e-\0é', '{"a":', "a,b\n", "sep=", "NaN"])).map("".join),
    st.sampled_from(["a.csv", "a.jsonl"]),
)
def test_any_file_gives_finite_numbers_or_a_message(read, text, name):
    with suppress(UrchinError):
        table = read(text, ["a"], name)
        assert np.isfinite(table.numbers("a")).sum() == len(table.lines)


def test_written_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    plain = [-1.5, "-1,5", np.float32(0.5), None, math.nan, 'say "hi", é']
    write_csv(tmp_path / "a.csv", ["=id", "cell"], enumerate(formulas + plain))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["cell"] for row in csv.DictReader(file) if row["'=id"]]
    assert cells == ["'" + formula for formula in formulas] + ["-1.5", "-1,5", "0.5", "", "", 'say "hi", é']


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ["a"], ([1 / n] for n in (1, 0)))
    with pytest.raises(UrchinError, match="Cannot write"):
        write_csv(path / "b.csv", ["a"], [])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_writing_goes_through_a_link_or_a_pipe(tmp_path):
    (link := tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    write_csv(link, ["a"], [])
    assert link.is_symlink() and (tmp_path / "real.csv").read_bytes() == b"a\r\n"
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_csv(pipe, ["a"], [])
        assert reader.read() == b"a\r\n"
