import equinox as eqx
import jax
import pytest

from urchin.models import GRUConfig, RWKVConfig, SpikeGPTConfig, TransformerConfig, UrchinConfig, count_parameters
from urchin.models.counts import count, depth_for, width_for

PUBLISHED = [
    (384, 10, 19_213_056, 38_475_648, 57_825_792),
    (512, 12, 40_964_096, 66_636_288, 92_447_744),
    (640, 14, 74_648_320, 106_724_480, 139_002_880),
    (768, 18, 138_173_952, 176_631_552, 215_399_424),
    (1024, 20, 272_859_136, 324_113_408, 375_826_432),
    (1280, 24, 511_523_840, 575_535_360, 640_232_960),
    (1536, 29, 889_950_720, 966_680_064, 1_044_401_664),
    (2048, 41, 2_236_495_872, 2_338_531_328, 2_442_430_464),
]


@pytest.mark.parametrize("row", PUBLISHED)
def test_counts_equal_the_published_table(row):
    assert count(SpikeGPTConfig(vocab_size=50277, width=row[0], depth=row[1])) == (*row[2:], 6 * row[3])


def test_the_largest_model_has_the_counted_leaves_and_tokens():
    config = SpikeGPTConfig(vocab_size=50277, width=2048, depth=41)
    assert count_parameters(eqx.filter_eval_shape(config.build, jax.random.key(0))) == 2_442_430_464
    assert 1e20 / count(config).flops_per_token == pytest.approx(7.127e9, rel=1e-4)


def test_attention_costs_flops_and_saves_five_vectors_a_layer():
    shape = {"vocab_size": 50277, "width": 512, "depth": 12}
    rwkv, transformer = count(RWKVConfig(**shape)), count(TransformerConfig(**shape, context=1024))
    assert rwkv.total - transformer.total == 5 * 12 * 512
    assert [round(3e11 / counts.flops_per_token) for counts in (rwkv, transformer)] == [750, 631]


def test_urchin_pays_for_its_lateral_weights_once_a_sweep():
    n, v = 128, 16384
    assert count(UrchinConfig())[:3] == (n * n + 4 * n, n * n + v * n, n * n + 4 * n + 2 * v * n + v)
    assert count(UrchinConfig(), sweeps=13).flops_per_token == 3 * (2 * n * v + 13 * 2 * n * n)


def test_tying_saves_parameters_but_no_flops():
    tied, untied = count(GRUConfig(tied=True)), count(GRUConfig())
    assert untied.total - tied.total == 16384 * 128
    assert tied.flops_per_token == untied.flops_per_token == 6 * (16384 * 128 + 6 * 128**2)


def test_the_cubic_inversion_finds_the_largest_model():
    width = width_for(2.44e9, 50277)
    assert (round(width, 1), depth_for(width)) == (2048.2, 41)


@pytest.mark.parametrize(("convention", "tables"), [("non_embedding", 0), ("multiplying", 1), ("total", 2)])
@pytest.mark.parametrize("width", [8, 300, 5000])
def test_the_cubic_inversion_undoes_each_count(convention, tables, width):
    assert width_for(13 * width**3 / 20 + tables * 999 * width, 999, convention, 20.0) == pytest.approx(width)
