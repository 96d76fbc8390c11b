"""PyTorch classes for a model of the urchin-lm library, which copies this file into each export.

They hold the weights. JAX computes, gradients included, with the `jax.export` programs in the configuration.
"""

import base64
import functools
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional
from transformers import GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput, SequenceClassifierOutput

Tensor = torch.Tensor
IMPOSSIBLE = -1e4
"""A logit whose probability is zero, and which is finite in half precision."""


class UrchinConfig(PretrainedConfig):
    """`urchin_model` describes the architecture, and `urchin_programs` computes it."""

    model_type = "urchin"

    def __repr__(self) -> str:
        return "\n".join(line[:120] for line in super().__repr__().splitlines())


class _Program:
    def __init__(self, text: str) -> None:
        call = jax.export.deserialize(bytearray(zlib.decompress(base64.b64decode(text)))).call
        self.forward = jax.jit(call)
        self.backward = jax.jit(lambda arrays, cotangent: jax.vjp(call, *arrays)[1](cotangent))


_program = functools.cache(_Program)


class _ThroughJax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: _Program, *tensors: Tensor) -> Tensor:
        ctx.program = program
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(np.array(program.forward(*map(_to_numpy, tensors)))).to(tensors[-1].device)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        slopes = ctx.program.backward([_to_numpy(tensor) for tensor in tensors], _to_numpy(cotangents[0]))
        each = zip(slopes, tensors, ctx.needs_input_grad[1:], strict=True)
        return None, *(torch.from_numpy(np.array(slope)).to(own) if needed else None for slope, own, needed in each)


class UrchinPreTrainedModel(PreTrainedModel):
    """The weights, under the names that the library gives them."""

    config_class = UrchinConfig

    def __init__(self, config: UrchinConfig) -> None:
        super().__init__(config)
        initial = _program(config.urchin_programs["initial_weights"]).forward(np.int32(_seed()))
        for name, array in zip(config.urchin_weights, initial, strict=True):
            *parents, last = name.split(".")
            module: Any = self
            for parent in parents:
                if not hasattr(module, parent):
                    module.add_module(parent, torch.nn.Module())
                module = getattr(module, parent)
            if (tensor := torch.tensor(np.array(array))).is_floating_point():
                module.register_parameter(last, torch.nn.Parameter(tensor))
            else:
                module.register_buffer(last, tensor)
        self._add_layers()
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As usual, except that `revision` also selects a checkpoint of a local folder."""
        source, revision = pretrained_model_name_or_path, kwargs.get("revision")
        if Path(source).is_dir() and revision not in (None, "main"):
            if not Path(source, revision).is_dir():
                raise OSError(f"{source} has no checkpoint {revision}.")
            source = Path(source, revision)
        return super().from_pretrained(source, *args, **kwargs)

    def get_input_embeddings(self) -> torch.nn.Embedding:
        """The table that token ids index. Its weight is the model's own."""
        table = self.get_parameter(self.config.urchin_embedding)
        embedding = torch.nn.Embedding(*table.shape, device="meta")
        embedding.weight = table
        return embedding

    def set_input_embeddings(self, value: torch.nn.Module) -> None:
        raise NotImplementedError("The vocabulary is fixed. To change its vectors, write into the embedding's weight.")

    def _add_layers(self) -> None:
        pass

    def _init_weights(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.nn.Linear):
            torch.nn.init.normal_(module.weight, std=0.02)

    def _call(self, program: str, *inputs: Tensor) -> Tensor:
        state = self.state_dict(keep_vars=True)
        weights = (state[name] for name in self.config.urchin_weights)
        return _ThroughJax.apply(_program(self.config.urchin_programs[program]), *inputs, *weights)

    def _read(
        self, input_ids: Tensor, attention_mask: Tensor | None, output_hidden_states: bool | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
        """The features and, if they are asked for, the hidden states: the embeddings and the features."""
        if input_ids.min() < 0 or input_ids.max() >= self.config.vocab_size:  # JAX would take the nearest row
            raise IndexError(f"Token ids must lie from 0 to {self.config.vocab_size - 1}.")
        valid = _valid(input_ids, attention_mask) & ~self._doubled_start(input_ids, attention_mask)
        tokens = input_ids.masked_fill(input_ids == self.config.urchin_boundary, self.config.urchin_separator)
        (batch, time), window = tokens.shape, self.config.urchin_window
        padding = (0, max(_filler(time), window - time), 0, _filler(batch))
        inputs = [functional.pad(array, padding).unflatten(1, (-1, window)) for array in (tokens.int(), valid)]
        if self.training:
            features = self._call("training_features", torch.tensor(_seed(), dtype=torch.int32), *inputs)
        else:
            features = self._call("features", *inputs)
        features = features.flatten(1, 2)[:batch, :time]
        asked = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        return features, (self.get_input_embeddings()(tokens), features) if asked else None

    def _doubled_start(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """True at a first token that the next one repeats, where a tool has added a start to the tokenizer's own.

        That is the boundary token beside the separator. Two separators are a start and an empty line.
        """
        valid = _valid(input_ids, attention_mask)
        boundary = valid & (input_ids == self.config.urchin_boundary)
        separator = valid & (input_ids == self.config.urchin_separator)
        return (valid.cumsum(1) == 1) & (boundary & _next(separator) | separator & _next(boundary))


class UrchinModel(UrchinPreTrainedModel):
    """The features at each token. Padding is skipped, on whichever side it stands."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **_: Any,
    ) -> BaseModelOutput:
        features, hidden = self._read(input_ids, attention_mask, output_hidden_states)
        return BaseModelOutput(last_hidden_state=features, hidden_states=hidden)


class UrchinForCausalLM(UrchinPreTrainedModel, GenerationMixin):
    """The next token's logits at each token."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> CausalLMOutput:
        features, hidden = self._read(input_ids, attention_mask, output_hidden_states)
        kept = slice(None), slice(-logits_to_keep, None)
        rows = features[kept].flatten(0, 1)
        logits = self._call("logits", functional.pad(rows, (0, 0, 0, _filler(len(rows)))))
        logits = logits[: len(rows)].unflatten(0, features[kept].shape[:2])
        # The boundary token spells the separator, so it costs what that does. A repeated start costs nothing.
        if (boundary := _valid(input_ids, attention_mask) & (input_ids == self.config.urchin_boundary)).any():
            logits, spellings = logits.clone(), [self.config.urchin_separator, self.config.urchin_boundary]
            logits[self._doubled_start(input_ids, attention_mask)[kept]] = self._only_separator(logits)
            before = _next(boundary)[kept][..., None]
            logits[..., spellings] = logits[..., spellings[::-1]].where(before, logits[..., spellings])
        loss = None if labels is None else self.loss_function(logits, labels, self.config.vocab_size, **kwargs)
        return CausalLMOutput(loss=loss, logits=logits, hidden_states=hidden)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """The text so far is read again for each new token, but only the last logits are made."""
        asked = {"output_hidden_states": True} if kwargs.get("output_hidden_states") else {}
        return {"input_ids": input_ids, "attention_mask": attention_mask, "logits_to_keep": 1, **asked}

    def _only_separator(self, like: Tensor) -> Tensor:
        logits = like.new_full(like.shape[-1:], IMPOSSIBLE)
        logits[self.config.urchin_separator] = 0
        return logits

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False


class UrchinForSequenceClassification(UrchinPreTrainedModel):
    """One linear layer on the features of the last token that the attention mask keeps."""

    def _add_layers(self) -> None:
        self.score = torch.nn.Linear(self.config.hidden_size, self.config.num_labels, bias=False)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **_: Any,
    ) -> SequenceClassifierOutput:
        features, hidden = self._read(input_ids, attention_mask, output_hidden_states)
        last = _valid(input_ids, attention_mask).cumsum(1).argmax(1)
        logits = self.score(features[torch.arange(len(features)), last].to(self.score.weight))
        loss = None if labels is None else self.loss_function(labels=labels, pooled_logits=logits, config=self.config)
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=hidden)


def _valid(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    return (torch.ones_like(input_ids) if attention_mask is None else attention_mask).bool()


def _next(flags: Tensor) -> Tensor:
    return functional.pad(flags[:, 1:], (0, 1))


def _filler(size: int) -> int:
    """What takes a size to a power of two, so that few shapes are compiled."""
    return 2 ** (size - 1).bit_length() - size


def _seed() -> int:
    return int(torch.randint(2**31, (), device="cpu"))


def _to_numpy(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
