import math

import numpy as np
import pytest

from urchin.data.csv_writing import write_csv
from urchin.errors import UrchinError
from urchin.scaling.curves import Parabola, PowerLaw
from urchin.scaling.fits import fit_study
from urchin.scaling.isoflop import Profile, alpha_of, fit_frontier, fit_profile, fit_profiles, jackknife_budgets
from urchin.scaling.rates import RateLaw, fit_pilot, tuned_rates
from urchin.scaling.report import write_report
from urchin.scaling.surface import fit_surface
from urchin.scaling.tables import read_pilot, read_runs

SIZES = np.array([1.0, 2, 4, 8, 16])


def surface(params, tokens):
    return 1.5 + 400 / params**0.3 + 400 / tokens**0.3


def centred_runs(arm="a", worse_by=0.0, seed=0):
    """A symmetric surface on grids centred on its optimum, where a parabola's vertex has no bias: alpha is 1/2."""
    for flops in (1e15, 1e16, 1e17, 1e18):
        for params in math.sqrt(flops / 6) * SIZES / 4:
            tokens = flops / (6 * params)
            firing = 0.3 + 0.02 * math.log10(tokens / params)
            yield arm, flops, params, params**1.5, tokens, surface(params, tokens) + worse_by, seed, firing


def write_runs(path, rows):
    columns = ["arm", "tier_flops", "params", "params_non_embedding", "tokens", "loss", "seed", "firing_rate"]
    write_csv(path, columns, rows)
    return path


def test_every_fit_recovers_a_known_law(tmp_path, command):
    runs = write_runs(tmp_path / "runs.csv", [*centred_runs(), *centred_runs(worse_by=0.002, seed=1)])
    fit = command("fit", runs, "--bootstrap", 0, "--extrapolate", 6e20)
    arm = fit["arms"]["a"]
    assert fit["alpha"] == pytest.approx(0.5)
    assert arm["alpha_by_convention"] == pytest.approx({"total": 0.5, "non_embedding": 0.75})
    assert arm["alpha_by_budgets"] == pytest.approx({"2": 0.5, "3": 0.5, "4": 0.5})
    assert arm["jackknife_budgets"]["standard_error"] == pytest.approx(0, abs=1e-9)
    assert arm["seeds"]["loss_spread"] == pytest.approx(0.002)
    assert arm["seeds"]["alphas"] == pytest.approx({"0": 0.5, "1": 0.5})
    assert arm["firing"]["per_decade"] == pytest.approx(0.02)
    assert [arm["surface"][name] for name in "EABab"] == pytest.approx([1.501, 400, 400, 0.3, 0.3], rel=1e-3)
    best = surface(1e10, 1e10) + 0.001
    expected = {"flops": 6e20, "params": 1e10, "loss": best, "params_surface": 1e10, "loss_surface": best}
    assert arm["extrapolation"] == pytest.approx(expected, rel=2e-3)


def test_arms_are_not_pooled_and_their_gaps_are_split(tmp_path):
    arms = [*centred_runs("SpikeGPT", 0.45), *centred_runs("rwkv", 0.15), *centred_runs("transformer")]
    costs = fit_study(read_runs(write_runs(tmp_path / "runs.csv", arms)), resamples=0).costs
    found = [(cost.backbone, cost.spiking, cost.backbone_best_run, cost.spiking_best_run) for cost in costs]
    np.testing.assert_allclose(found, [(0.15, 0.3, 0.15, 0.3)] * 4)


def test_without_budgets_alpha_is_the_surfaces(tmp_path, command):
    rows = [(n, d, 2 + 300 / n**0.2 + 900 / d**0.3) for n in (1e6, 1e7, 1e8, 1e9) for d in (1e8, 1e9, 1e10)]
    write_csv(tmp_path / "runs.csv", ["params", "tokens", "loss"], rows)
    assert command("fit", tmp_path / "runs.csv", "--bootstrap", 0)["alpha"] == pytest.approx(0.6, abs=1e-4)


@pytest.mark.parametrize(
    ("loss", "bound"),
    [
        ([3.0, 3.01, 3.02, 3.1, 3.5], "below 2"),  # the vertex is inside, but no run shows a minimum
        ([3.5, 3.1, 3.02, 3.01, 3.0], "above 8"),
        ([3.1, 3.4, 3.0, 3.4, 3.1], "unknown: the parabola"),
        ([3.01, 3.0, 3.3, 3.4, 3.55], "at most 1"),
        ([3.55, 3.4, 3.3, 3.0, 3.01], "at least 16"),
        ([3.1, 3.0], "unknown: fewer"),
    ],
)
def test_a_budget_without_an_inner_minimum_is_a_bound(loss, bound):
    profile = fit_profile(1.0, SIZES[: len(loss)], np.array(loss))
    assert profile.optimum is None
    assert profile.bound.startswith(bound)


def test_an_end_that_only_ties_with_an_inner_size_does_not_reject_the_budget():
    assert fit_profile(1.0, SIZES, np.array([3.0, 3.0, 3.0, 3.1, 3.4])).bound is None


def test_the_published_optima_give_the_published_exponents():
    optima = {3e17: 101e6, 1e18: 175e6, 3e18: 350e6, 1e19: 694e6}
    profiles = [Profile(flops, 5, size, 3.0, Parabola(0.1, size, 3.0), None) for flops, size in optima.items()]
    assert [alpha_of(profiles[:count]) for count in (2, 3, 4)] == pytest.approx([0.454, 0.537, 0.556], abs=3e-3)
    assert fit_frontier(profiles).r_squared == pytest.approx(0.996, abs=1e-3)
    spread = jackknife_budgets(profiles)
    assert (spread.low, spread.high) == pytest.approx((0.537, 0.598), abs=3e-3)
    assert jackknife_budgets(profiles[:2]) is None


def test_a_rate_at_the_edge_is_rejected_and_one_vertex_keeps_the_old_exponent(tmp_path):
    rows = [(width, lr, 3 + math.log(lr / best) ** 2) for width, best in ((8, 2), (16, 3.9)) for lr in (1, 3, 4)]
    write_csv(tmp_path / "pilot.csv", ["width", "lr", "loss"], rows)
    pilot = fit_pilot(read_pilot(tmp_path / "pilot.csv"))
    assert (pilot.vertices, pilot.rejected, pilot.law) == ({8: pytest.approx(2)}, [16], None)
    assert tuned_rates(pilot, RateLaw(PowerLaw(9.0, -1.0), {}))(32) == pytest.approx(0.5)


def test_a_table_as_a_spreadsheet_saves_it_reads_like_the_clean_one(tmp_path):
    (tmp_path / "clean.csv").write_text("params,tokens,loss,tier_flops\n1e6,2000000,3.25,1.2e13\n2e6,1e6,3.5,\n")
    saved = "My runs;;;\r\nParams;Tokens ;LOSS;Tier Flops\r\n1,00E+06;2000000;3,25;1,2E+13\r\n;;;\r\n2e6;1e6;3,5;"
    (tmp_path / "saved.csv").write_bytes(saved.encode("utf-8-sig"))
    assert read_runs(tmp_path / "saved.csv").equals(read_runs(tmp_path / "clean.csv"))


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,nan", "line 3: `loss`"), ("0,2,3", "line 3: `params` is 0"), ("1,-2,3", "line 3"), ("2e6,1e7,3", "no fit")],
)
def test_a_table_that_cannot_be_fitted_is_refused_with_the_cause(tmp_path, command, row, message):
    (tmp_path / "runs.csv").write_text(f"params,tokens,loss\n1e6,2e7,3\n{row}\n")
    with pytest.raises(UrchinError, match=message):
        command("fit", tmp_path / "runs.csv")


def write_scaled(path, scales, columns):
    rows = [
        {"tier_flops": c, "flops": c, "params": round(n), "tokens": round(d), "loss": loss}
        for _, c, n, _, d, loss, *_ in centred_runs()
    ]
    write_csv(path, columns, [[row[name] / scales.get(name, 1) for name in columns] for row in rows])
    return path


@pytest.mark.parametrize("compute", [["tier_flops"], ["flops"], []])
@pytest.mark.parametrize(
    "scales",
    [{"params": 1e6, "tokens": 1e9}, {"params": 1e6, "tokens": 1e6}, {"params": 1e3}, {"tokens": 1e3}],
    ids=str,
)
def test_sizes_in_other_units_are_refused(tmp_path, scales, compute):
    with pytest.raises(UrchinError, match=r"line 2.*millions or billions"):
        read_runs(write_scaled(tmp_path / "runs.csv", scales, ["params", "tokens", "loss", *compute]))


def test_budgets_in_petaflop_days_are_refused(tmp_path):
    with pytest.raises(UrchinError, match="plain counts"):
        read_runs(
            write_scaled(tmp_path / "runs.csv", {"tier_flops": 8.64e19}, ["params", "tokens", "loss", "tier_flops"])
        )


@pytest.mark.parametrize("noise", [1e-4, 0.01, 0.1])
def test_measured_flops_fall_into_their_budgets(tmp_path, noise):
    jitter = np.random.default_rng(0).uniform(1 - noise, 1 + noise, 20)
    rows = [(arm, flops * off, *rest) for (arm, flops, *rest), off in zip(centred_runs(), jitter, strict=True)]
    profiles = fit_profiles(read_runs(write_runs(tmp_path / "runs.csv", rows)))
    assert [profile.runs for profile in profiles] == [5] * 4
    assert alpha_of(profiles) == pytest.approx(0.5, abs=noise / 10 + 1e-6)


def test_close_budgets_stay_apart_and_a_continuum_is_refused(tmp_path):
    def read(cells):
        write_csv(
            tmp_path / "runs.csv", ["tier_flops", "params", "tokens", "loss"], [(c, n, c / 6 / n, 3) for c, n in cells]
        )
        return read_runs(tmp_path / "runs.csv")

    assert set(read([(c, n) for c in (1e18, 1.1e18) for n in (1e8, 2e8)])["tier_flops"]) == {1e18, 1.1e18}
    with pytest.raises(UrchinError, match="does not show the budgets"):
        read([(1e18 * 1.1**n, 1e8 + n) for n in range(9)])


def test_an_arms_name_stays_text_in_the_report(tmp_path):
    runs = read_runs(write_runs(tmp_path / "runs.csv", centred_runs(r"<script>$\nonsense$")))
    write_report(tmp_path / "report.html", fit_study(runs, resamples=5), runs)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<img") == 4


def test_chinchillas_surface_and_its_errors_are_the_published_ones(real_data):
    runs = read_runs(real_data.parent / "scaling_runs/chinchilla_epoch.csv").nsmallest(240, "loss")
    fit = fit_surface(*(runs[name].to_numpy() for name in ("params", "tokens", "loss")), resamples=1000)
    found = [fit.E, fit.A, fit.B, fit.a, fit.b, fit.alpha, fit.objective]
    assert found == pytest.approx([1.8172, 477.8, 2144, 0.3473, 0.3672, 0.514, 1.018274e-3], rel=5e-4)
    assert fit.converged == 1000
    errors = [fit.intervals[name].standard_error for name in ("E", "a", "b", "alpha")]
    assert errors == pytest.approx([0.026, 0.015, 0.021, 0.020], rel=0.1)  # 1,000 resamples are good to a few percent


def test_chinchillas_profiles_and_the_published_pilot_give_the_recomputed_laws(real_data):
    runs = read_runs(real_data.parent / "scaling_runs/chinchilla_epoch.csv")
    assert [profile.flops for profile in fit_profiles(runs) if profile.bound] == [1e20]
    alphas = [alpha_of(fit_profiles(rows)) for rows in (runs, runs.nsmallest(240, "loss"))]
    assert alphas == pytest.approx([0.494, 0.510], abs=5e-4)
    pilot = fit_pilot(read_pilot(real_data.parent / "scaling_runs/spikegpt_lr_pilot.csv"))
    assert pilot.vertices == pytest.approx({384: 1.36912e-3, 512: 8.94865e-4, 768: 3.84688e-4}, rel=1e-5)
    assert (pilot.law.coefficient, pilot.law.exponent) == pytest.approx((84.954, -1.84794), rel=1e-5)
