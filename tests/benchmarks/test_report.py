import pytest

from benchmarks import peers
from benchmarks.report import headline_table, write_page
from benchmarks.results import Figure, Section, Work, rates, read_results, store_section
from urchin.errors import UrchinError


def section(*figures):
    return Section("a machine", "a size", 1.0, list(figures))


def measured(claim, *figures):
    (line,) = (line for line in headline_table(figures).splitlines() if claim in line)
    return line.split("|")[2].strip()


def test_a_speedup_is_over_the_fastest_eligible_peer_and_counts_the_missing():
    speeds = {
        "urchin, serial": 300,
        "Spyx, same equations": 200,
        "snnTorch, same equations": 50,
        "SpikingJelly, same equations": None,
        "Spyx, stock RLIF": 250,
    }
    figures = [Figure("core", name, value, "tokens/s") for name, value in speeds.items()]
    assert measured("with the same equations", *figures) == "1.50x (Spyx, same equations; 1 missing)"
    assert measured("simpler stock neuron", *figures) == "1.20x"
    assert measured("Whole model", *figures) == "not measured"


def test_fewer_seconds_are_faster():
    times = Figure("time to loss", "urchin, tuned", 5, "s"), Figure("time to loss", "fastest peer", 60, "s")
    assert measured("Time to the same", *times) == "12.00x"


@pytest.mark.parametrize(("sampled", "expected"), [(4.01, "+0.010 (text)"), (4.05, "+0.050 (text)")])
def test_the_sampled_loss_is_judged_by_its_excess_over_the_exact_one(sampled, expected):
    losses = {"urchin, tuned": sampled, "urchin, exact loss": 4.0}
    assert measured("equal tokens", *(Figure("dev loss", *item, note="text") for item in losses.items())) == expected


def test_a_peer_that_is_not_installed_is_shown_as_missing(tmp_path):
    absent = peers.Peer("Absent", "no_such_spiking_library", True)
    figures = rates("core", {"here": Work(lambda: None, 1), absent.name: absent.missing}, repeats=1)
    write_page(tmp_path / "speed.md", {"core": section(*figures)})
    assert "| Absent | missing |  | no_such_spiking_library is not installed |" in (tmp_path / "speed.md").read_text()


def test_sections_merge_into_one_page(tmp_path):
    store, page = tmp_path / "speed.json", tmp_path / "speed.md"
    for name, figure in [
        ("core", Figure("core", "urchin, serial", 111_111, "tokens/s")),
        ("grid", Figure("grid", "training", 222_222, "tokens/s", 0.05, at=("neurons", 2048))),
        ("core", Figure("core", "urchin, serial", 333_333, "tokens/s")),
    ]:
        store_section(store, name, section(figure))
        write_page(page, read_results(store))
    text = page.read_text()
    assert "111,000" not in text
    assert text.count("333,000 tokens/s") == text.count("| 2,048 | 222,000 ±5% |") == 1


def test_a_file_that_holds_something_else_is_not_overwritten(tmp_path):
    (store := tmp_path / "speed.json").write_text('["mine"]')
    with pytest.raises(UrchinError, match="does not hold benchmark results"):
        store_section(store, "core", section())
    assert store.read_text() == '["mine"]'
