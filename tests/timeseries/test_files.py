import gzip

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from urchin.data.timeseries import Cases, read_problem, read_ts
from urchin.errors import UrchinError

CLEAN = "@problemName x\n@dimensions 2\n@classLabel true a B\n@data\n1,2,3:4,?,6:a\n7,8:9:B\n"


def read(folder, content, name="a é.ts"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_ts(folder / name)


def test_unequal_lengths_and_missing_values(tmp_path):
    cases = read(tmp_path, CLEAN)
    assert cases.labels == ("a", "B")
    np.testing.assert_array_equal(cases.series[0], [[1, 4], [2, np.nan], [3, 6]])
    np.testing.assert_array_equal(cases.series[1], [[7, 9], [8, np.nan]])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\n\n").strip(),
        "My recordings\n# a comment\n" + CLEAN,
        CLEAN.replace("@classLabel true", "@CLASSLABEL TRUE").replace("@data", "@Data").replace(":B", ":b"),
        CLEAN.replace(",", ", ").replace(":", " : "),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_cases(tmp_path, saved):
    assert read(tmp_path, saved).fingerprint == read(tmp_path, CLEAN).fingerprint


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "no cases"),
        (CLEAN.replace("1,2,3", "1,5;2,5"), "line 5, channel 1.*decimal points"),
        (CLEAN.replace(":B\n", ":c\n"), "line 6 ends in 'c'"),
        (CLEAN.replace(":9", ""), "line 6 has 1 channels"),
        (CLEAN.replace("7,8", "inf,8"), "line 6 holds a value beyond"),
        ("@timeStamps true\n" + CLEAN, "time stamps"),
        (CLEAN.replace("true a B", "false"), "no classes"),
        (CLEAN.replace("@classLabel true a B", "@targetLabel true"), "regression"),
        ("@equalLength true\n" + CLEAN.replace("7,8", "7,8,9"), "line 7 has 1 values in channel 2"),
        ("@seriesLength 4\n" + CLEAN, "@serieslength has 4"),
        ("@missing false\n" + CLEAN, "line 6 has missing values"),
        ("@univariate true\n" + CLEAN, "@univariate is true"),
        ("@dimensions 3\n" + CLEAN, "contradicts"),
        (CLEAN.replace("x", "é").encode("latin-1"), "line 1.*UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, saved, message):
    with pytest.raises(UrchinError, match=message):
        read(tmp_path, saved)


def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path):
    @hypothesis.seed(0)
    @hypothesis.settings(max_examples=300, database=None, deadline=None)
    @hypothesis.given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("@data:,?#\n -e1.²\0", max_size=6))
    def check(start, cut, text):
        try:
            cases = read(tmp_path, CLEAN[:start] + text + CLEAN[start + cut :])
        except UrchinError as error:
            assert "a é.ts" in str(error)
        else:
            assert len({series.shape[1] for series in cases.series}) == 1

    check()


def test_a_problem_is_found_among_stray_files(tmp_path):
    (tmp_path / "X_TRAIN.ts.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in ("._X_TRAIN.ts", "README.md"):
        (tmp_path / name).write_bytes(b"\xff")
    with pytest.raises(UrchinError, match=r"one NAME_TEST\.ts"):
        read_problem(tmp_path)
    (tmp_path / "x_test.ts").write_text(CLEAN)
    assert list(map(len, read_problem(tmp_path))) == [2, 2]
    for name in ("X_eq_TRAIN.ts", "X_eq_TEST.ts", "X_eq_nmv_TRAIN.ts"):
        (tmp_path / name).write_text(CLEAN + "1:2:a")
    assert list(map(len, read_problem(tmp_path))) == [2, 2]
    (tmp_path / "Y_TRAIN.ts").write_text(CLEAN)
    with pytest.raises(UrchinError, match="one problem's folder"):
        read_problem(tmp_path)


def test_padding_at_the_end_changes_nothing(tmp_path):
    clean, padded = read(tmp_path, CLEAN), read(tmp_path, CLEAN.replace("7,8:9", "7,8,NaN:9,?,?"))
    arrays = [np.pad(series, [(0, 5), (0, 0)], constant_values=np.nan) for series in clean.series]
    assert padded.fingerprint == Cases.from_arrays(arrays, clean.labels).fingerprint == clean.fingerprint


def test_arrays_are_checked():
    with pytest.raises(UrchinError, match="Series 1 has shape"):
        Cases.from_arrays([np.zeros((3, 2)), np.zeros((3, 1))], "ab")
    with pytest.raises(UrchinError, match="2 series and 3 labels"):
        Cases.from_arrays(np.zeros((2, 3, 1)), "abc")


def test_a_real_problem_has_the_archives_sizes(real_data):
    train, test = read_problem(real_data / "timeseries" / "JapaneseVowels")
    lengths = [len(series) for series in train.series + test.series]
    assert (len(train), len(test), min(lengths), max(lengths), len(set(train.labels))) == (270, 370, 7, 29, 9)
