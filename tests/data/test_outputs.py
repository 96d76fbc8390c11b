import errno
import os
import shutil
import subprocess
import sys

import pytest

from urchin.data.atomic import write_atomically
from urchin.data.outputs import RECORD, check_folder, check_output, output_folder, write_output
from urchin.errors import UrchinError


def fill(path, **files):
    with output_folder(path) as folder:
        for name, text in files.items():
            write_atomically(folder / "inner" / name, text)


def test_an_output_replaces_its_own_earlier_version_even_in_a_moved_folder(tmp_path):
    write_output(tmp_path / "a" / "né w\n.csv", "one")
    shutil.move(tmp_path / "a", tmp_path / "b")
    write_output(tmp_path / "b" / "né w\n.csv", "two")
    assert (tmp_path / "b" / "né w\n.csv").read_text() == "two"


@pytest.mark.parametrize("history", ["the user's", "edited", "renamed", "linked"])
def test_a_users_file_is_kept(tmp_path, history):
    path = tmp_path / "pairs.csv"
    write_output(tmp_path / "other.csv", "mine")
    if history == "edited":
        write_output(path, "ours")
    if history == "linked":
        path.symlink_to(tmp_path / "elsewhere.csv")
    (tmp_path / "other.csv").rename(path) if history == "renamed" else path.write_text("mine")
    with pytest.raises(UrchinError, match="did not write it"):
        write_output(path, "new")
    assert path.read_text() == "mine"


def test_an_empty_file_is_filled_and_an_input_is_kept(tmp_path):
    (tmp_path / "made.csv").touch()
    write_output(tmp_path / "made.csv", "ours")
    with pytest.raises(UrchinError, match="also an input"):
        check_output(tmp_path / "made.csv", [tmp_path / "absent", f"{tmp_path}/./made.csv"])


def test_a_check_names_the_cause_and_leaves_nothing(tmp_path):
    check_output(tmp_path / "a" / "b.csv")
    check_folder(tmp_path / "a" / "b")
    assert not any(tmp_path.iterdir())
    (tmp_path / "a").touch()
    with pytest.raises(UrchinError, match="needs a folder"):
        check_output(tmp_path / "a" / "b.csv")
    with pytest.raises(UrchinError, match="is a folder"):
        check_output(tmp_path)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.EROFS, errno.ENOLCK])
def test_only_a_full_disk_is_told_to_free_space(tmp_path, monkeypatch, code):
    def fail(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(UrchinError, match=os.strerror(code)) as raised:
        write_atomically(tmp_path / "a", "text")
    assert ("Free some space" in str(raised.value)) == (code == errno.ENOSPC)
    assert not any(tmp_path.iterdir())


def test_standard_output_is_added_to_when_it_leads_to_a_file(tmp_path):
    (tmp_path / "log").write_text("before\n")
    program = "from urchin.data.outputs import write_output; write_output('/dev/stdout', 'after')"
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before\nafter"]


def test_a_folder_replaces_its_own_earlier_version_whole(tmp_path):
    fill(tmp_path / "out", a="1", b="1")
    fill(tmp_path / "out", a="2")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [RECORD, "a", "inner", "out"]
    assert (tmp_path / "out/inner/a").read_text() == "2"


@pytest.mark.parametrize("name", ["inner/a", "notes.txt", ".hidden"])
def test_a_folder_with_a_users_work_is_kept(tmp_path, name):
    fill(tmp_path / "out", a="1")
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(UrchinError, match=name):
        fill(tmp_path / "out", a="2")
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_a_stopped_folder_leaves_what_was_there(tmp_path):
    fill(tmp_path / "old", a="1")
    before = set(tmp_path.rglob("*"))
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt), output_folder(tmp_path / name) as folder:
            (folder / "half").touch()
            raise KeyboardInterrupt
    assert set(tmp_path.rglob("*")) == before
