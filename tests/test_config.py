import msgspec
import pytest

import urchin
from urchin.config import Config, convert
from urchin.dynamics import RegionConfig
from urchin.models import GRUConfig, UrchinConfig


class Untagged(UrchinConfig, frozen=True):
    region: RegionConfig = RegionConfig(neurons=7)
    extra: int = 1


class OwnRegion(RegionConfig, frozen=True, tag="own-region"):
    noise: float = 0.5


def test_subclasses_come_back_as_themselves_at_any_depth():
    config = urchin.TrainConfig(model=Untagged(region=OwnRegion(noise=0.25)))
    assert convert(msgspec.json.decode(msgspec.json.encode(config)), urchin.TrainConfig) == config
    changed = config.with_settings({"model.region.noise": "0.75"})
    assert changed.model == Untagged(region=OwnRegion(noise=0.75))


@pytest.mark.parametrize("path", ["model", "model.kind"])
def test_a_tag_chooses_a_class_whose_own_defaults_stand(path):
    paper = urchin.PRESETS["paper"]
    assert paper.with_settings({"model.extra": 3, path: "Untagged"}).model == Untagged(gain=0.4, extra=3)
    assert paper.with_settings({"model.vocab_size": 9, path: "gru"}).model == GRUConfig(vocab_size=9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "absent"}, "tag 'absent'.*--import"),
        ({"model.region": "gru"}, "No imported RegionConfig"),
        ({"model.region.neuronz": 3}, "model.region.neuronz.*neurons"),
        ({"model.region.neurons": 0}, ">= 1 - at `model.region.neurons`"),
        ({"epochs.more": 1}, "epochs"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(urchin.UrchinError, match=message):
        urchin.TrainConfig().with_settings(settings)


def test_a_tag_cannot_be_taken_over_but_a_class_can_be_defined_again():
    with pytest.raises(urchin.UrchinError, match="belongs to urchin"):

        class Thief(UrchinConfig, frozen=True, tag="urchin"): ...

    for _ in range(2):

        class Again(UrchinConfig, frozen=True): ...

    assert UrchinConfig.of_kind("Again") is Again


class Containers(Config):
    listed: list[RegionConfig]
    pair: tuple[RegionConfig, int]
    named: dict[int, RegionConfig]
    either: GRUConfig | RegionConfig | None


def test_subclasses_come_back_from_any_container():
    own = OwnRegion(noise=0.25)
    config = Containers(listed=[own], pair=(own, 1), named={3: own}, either=own)
    assert convert(msgspec.json.decode(msgspec.json.encode(config)), Containers) == config


def test_what_would_be_silently_replaced_is_refused():
    with pytest.raises(urchin.UrchinError, match="would hide"):

        class Hiding(UrchinConfig):
            gain = 2.0

    def make():
        class Twice(UrchinConfig): ...

        return Twice()

    first, _ = make(), make()
    with pytest.raises(urchin.UrchinError, match="defined again"):
        urchin.TrainConfig().with_settings({"model": first})
