"""The spike-driven model: every matrix between its embedding and its head is multiplied only by -1, 0 or 1."""

from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics import RegionConfig
from urchin.errors import UrchinError
from urchin.models.blocks import BlocksConfig, BlockStack
from urchin.models.contract import HeadedConfig
from urchin.models.factored_head import ClassesHeadConfig
from urchin.models.heads import HeadConfig
from urchin.models.recall import RecallConfig
from urchin.models.relays import RELAYING, RelayConfig, TokenTableConfig
from urchin.models.sublayers import DropoutRate


class EventsConfig(HeadedConfig, frozen=True, tag="events"):
    """A region that a table drives, then regions that spikes drive, with a recall of earlier tokens before the last.

    Args:
        width: Columns of the embedding, and neurons in each region.
        depth: The number of regions that spikes drive.
        routes: Matrices into each of those. A token uses one, so they add parameters and no operations.
        frequent: Tokens that have a row of their own in the table.
        region: The neurons of every region.
        recall: The memory of n-grams, or None.
        graded: Matrices read voltages in place of spikes. That is the dense control.
        dropout: The share of the whole stream that training drops, after the embedding and after each region.
    """

    head: HeadConfig = ClassesHeadConfig()
    width: Count = 208
    depth: Count = 3
    routes: Count = 8
    frequent: Count = 1024
    region: RegionConfig = RELAYING
    recall: RecallConfig | None = RecallConfig()
    graded: bool = False
    dropout: DropoutRate = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region.neurons != RELAYING.neurons:
            raise UrchinError("Each region has a neuron for each channel: set width, not region.neurons.")

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> BlockStack:
        """A new model that starts near `log_unigram`."""
        relay = RelayConfig(routes=self.routes, region=self.region, graded=self.graded)
        recall = () if self.recall is None else (self.recall.with_settings({"graded": self.graded}),)
        table = TokenTableConfig(frequent=self.frequent, region=self.region)
        blocks = (table, *[relay] * (self.depth - 1), *recall, relay)
        shared = {name: getattr(self, name) for name in ("vocab_size", "head", "width", "dropout")}
        return BlocksConfig(blocks=blocks, **shared).build(key, log_unigram)
