"""PyTorch classes for a model of the urchin-lm library. They hold the weights, and the library's JAX code computes.

`urchin export --to hf` copies this file into the exported folder.
"""

from typing import Any

import torch
from torch.nn import functional
from transformers import GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput, SequenceClassifierOutput

# Outside a `try`, Transformers would advise installing the unrelated package that PyPI has under this name.
try:
    from urchin.export.bridge import Bridge, Function, bridge_for, local_revision
except ImportError as error:
    raise ImportError(
        "This model runs on the urchin-lm library: install it from its repository, with the extra [hf]. "
        "The package called urchin on PyPI is something else."
    ) from error

Tensor = torch.Tensor


class UrchinConfig(PretrainedConfig):
    """`urchin_model` describes the architecture."""

    model_type = "urchin"


class _ThroughJax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Function, *tensors: Tensor) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(function.forward([_to_numpy(tensor) for tensor in tensors])).to(tensors[-1].device)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        slopes = ctx.function.backward([_to_numpy(tensor) for tensor in tensors], _to_numpy(cotangents[0]))
        pairs = zip(slopes, tensors, strict=True)
        return None, *(None if slope is None else torch.from_numpy(slope).to(tensor) for slope, tensor in pairs)


class UrchinPreTrainedModel(PreTrainedModel):
    """The weights, under the names that the library gives them."""

    config_class = UrchinConfig

    def __init__(self, config: UrchinConfig) -> None:
        super().__init__(config)
        for name, array in self._bridge.new_weights(_seed()).items():
            *parents, last = name.split(".")
            module: Any = self
            for parent in parents:
                if not hasattr(module, parent):
                    module.add_module(parent, torch.nn.Module())
                module = getattr(module, parent)
            if (tensor := torch.tensor(array)).is_floating_point():
                module.register_parameter(last, torch.nn.Parameter(tensor))
            else:
                module.register_buffer(last, tensor)
        self._add_layers()
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As usual, except that `revision` also selects a checkpoint of a local folder."""
        source = local_revision(pretrained_model_name_or_path, kwargs.get("revision"))
        return super().from_pretrained(source, *args, **kwargs)

    @property
    def _bridge(self) -> Bridge:
        return bridge_for(self.config.urchin_format, self.config.urchin_model)

    def _add_layers(self) -> None:
        pass

    def _init_weights(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.nn.Linear):
            torch.nn.init.normal_(module.weight, std=0.02)

    def _call(self, function: Function, *inputs: Tensor) -> Tensor:
        weights = self.state_dict(keep_vars=True)
        return _ThroughJax.apply(function, *inputs, *(weights[name] for name in self._bridge.names))

    def _features(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        if input_ids.min() < 0 or input_ids.max() >= self.config.vocab_size:  # JAX would take the nearest row
            raise IndexError(f"Token ids must lie from 0 to {self.config.vocab_size - 1}.")
        valid = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        batch, time = input_ids.shape
        padding = (0, _filler(time), 0, _filler(batch))
        inputs = functional.pad(input_ids, padding).int(), functional.pad(valid, padding).bool()
        if self.training:
            return self._call(self._bridge.training_features, torch.tensor(_seed()), *inputs)[:batch, :time]
        return self._call(self._bridge.features, *inputs)[:batch, :time]


class UrchinModel(UrchinPreTrainedModel):
    """The features at each token. Padding is skipped, on whichever side it stands."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=self._features(input_ids, attention_mask))


class UrchinForCausalLM(UrchinPreTrainedModel, GenerationMixin):
    """The next token's logits at each token."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> CausalLMOutput:
        features = self._features(input_ids, attention_mask)[:, -logits_to_keep:]
        rows = features.flatten(0, 1)
        logits = self._call(self._bridge.logits, functional.pad(rows, (0, 0, 0, _filler(len(rows)))))
        logits = logits[: len(rows)].unflatten(0, features.shape[:2])
        loss = None if labels is None else self.loss_function(logits, labels, self.config.vocab_size, **kwargs)
        return CausalLMOutput(loss=loss, logits=logits)

    def prepare_inputs_for_generation(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> Any:
        """The text so far is read again for each new token, but only the last logits are made."""
        return {"input_ids": input_ids, "attention_mask": attention_mask, "logits_to_keep": 1}

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False


class UrchinForSequenceClassification(UrchinPreTrainedModel):
    """One linear layer on the features of the last token that the attention mask keeps."""

    def _add_layers(self) -> None:
        self.score = torch.nn.Linear(self.config.hidden_size, self.config.num_labels, bias=False)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, labels: Tensor | None = None, **_: Any
    ) -> SequenceClassifierOutput:
        features = self._features(input_ids, attention_mask)
        last = -1 if attention_mask is None else attention_mask.cumsum(1).argmax(1)
        logits = self.score(features[torch.arange(len(features)), last].to(self.score.weight))
        loss = None if labels is None else self.loss_function(labels=labels, pooled_logits=logits, config=self.config)
        return SequenceClassifierOutput(loss=loss, logits=logits)


def _filler(size: int) -> int:
    """What takes a size to a power of two, so that few shapes are compiled."""
    return 2 ** (size - 1).bit_length() - size


def _seed() -> int:
    return int(torch.randint(2**31, (), device="cpu"))


def _to_numpy(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
