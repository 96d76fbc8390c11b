"""A `tokenizer.json` that gives the ids of one of our tokenizers.

The separator is spelled as a line end. So each line is encoded alone, as in training, and text that spells `<s>` stays
text. It is no special token, which tools would drop from what they decode.
"""

import json
from collections.abc import Mapping

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, processors

from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_formats import SentencePieceTokenizer
from urchin.errors import UrchinError

SEPARATOR = "\n"
_SPACE_MARK = "\u2581"
_SPARE_SPELLINGS = ("<pad\ufdd0>", "<boundary\ufdd0>")  # with a noncharacter, so that no text spells them
_PROBE = "The cat, 12.\n\n Then  it   slept\r\nGroße café, 中文 \U0001f994\n"


def spare_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    """Spellings for one or two ids that no text yields. The lower pads, and the higher is a tool's BOS and EOS.

    The separator cannot serve: tools mask the padding token, and stop at the end token.
    """
    pieces = tokenizer.pieces()
    never = (b"\xff", b"\xfe", b"")  # bytes that UTF-8 does not use, and special tokens
    spare = [i for unused in never for i, piece in enumerate(pieces) if piece == unused and i != tokenizer.unknown]
    if not spare:
        raise UrchinError(
            "Transformers needs a token to pad with, and every token of this tokenizer occurs in text. "
            "Train with the default tokenizer, or with one that has a special token such as <pad>."
        )
    return dict(zip(sorted(spare[:2]), _SPARE_SPELLINGS, strict=False))


def to_fast_tokenizer(tokenizer: Tokenizer, special: Mapping[int, str] = {}) -> tokenizers.Tokenizer:
    """It puts the separator before a text, and before each text of a pair, as scoring and fine-tuning do.

    Args:
        tokenizer: Ours.
        special: New spellings for some ids, which become special tokens.
    """
    convert = _from_sentencepiece if isinstance(tokenizer, SentencePieceTokenizer) else _from_json
    fast = convert(tokenizer, {tokenizer.separator: SEPARATOR, **special})
    carriage_return = normalizers.Replace(Regex(r"\r\z"), "")
    fast.normalizer = normalizers.Sequence([carriage_return, *([fast.normalizer] if fast.normalizer else [])])
    if special and tokenizer.encode(" a")[1:] == tokenizer.encode("a"):
        _keep_first_space_single(fast)
    fast.add_tokens([tokenizers.AddedToken(SEPARATOR, normalized=False)])
    fast.add_special_tokens([tokenizers.AddedToken(name, normalized=False) for name in special.values()])
    fast.post_processor = processors.TemplateProcessing(
        single=[SEPARATOR, "$A"],
        pair=[SEPARATOR, "$A", SEPARATOR, "$B"],
        special_tokens=[(SEPARATOR, tokenizer.separator)],
    )
    if fast.encode(_PROBE).ids != [tokenizer.separator, *tokenizer.encode(_PROBE)]:
        raise UrchinError(
            "This model's tokenizer cannot be written as a tokenizer.json with the same ids. "
            "Train with the default tokenizer, or with a BPE or unigram one."
        )
    return fast


def _keep_first_space_single(fast: tokenizers.Tokenizer) -> None:
    """Tools encode " dog" alone to count a word's tokens, so a text that starts so gets no second space before it.

    Only `Metaspace` can tell the first line from the others. Each line is given a ^, `Metaspace` puts a space before
    the first line's, and `Split` removes both, along with that line's added space.
    """
    marks = Regex(rf"\A \^([ {_SPACE_MARK}])(?=\1(?!\1).)|\A ?\^")
    first = [pre_tokenizers.Metaspace(" ", "first", split=False), pre_tokenizers.Split(marks, "removed")]
    fast.normalizer = normalizers.Sequence([fast.normalizer, normalizers.Prepend("^")])
    fast.pre_tokenizer = pre_tokenizers.Sequence([*first, *([fast.pre_tokenizer] if fast.pre_tokenizer else [])])


def _from_sentencepiece(tokenizer: Tokenizer, spellings: Mapping[int, str]) -> tokenizers.Tokenizer:
    from sentencepiece import sentencepiece_model_pb2 as schema

    proto = schema.ModelProto.FromString(tokenizer.serialized)  # pyright: ignore[reportAttributeAccessIssue]
    trainer, rules = proto.trainer_spec, proto.normalizer_spec
    # With real spaces in the vocabulary, a literal U+2581 falls back to its bytes, as it does in ours.
    names = [spellings.get(token, piece.piece.replace(_SPACE_MARK, " ")) for token, piece in enumerate(proto.pieces)]
    scores = {name: piece.score for name, piece in zip(names, proto.pieces, strict=True) if piece.type == piece.NORMAL}
    if trainer.model_type == trainer.BPE:
        splits = (
            (name[:cut], name[cut:])
            for name in sorted(scores, key=lambda name: -scores[name])
            for cut in range(1, len(name))
        )
        model = models.BPE(
            {name: token for token, name in enumerate(names)},
            [(left, right) for left, right in splits if left in scores and right in scores],
            unk_token=names[trainer.unk_id],
            fuse_unk=True,
            byte_fallback=trainer.byte_fallback,
        )
    else:
        never = min(scores.values()) * 100  # so that special tokens are not matched in text
        model = models.Unigram(
            [(name, scores.get(name, never)) for name in names], trainer.unk_id, trainer.byte_fallback
        )
    fast = tokenizers.Tokenizer(model)
    steps = [normalizers.Precompiled(rules.precompiled_charsmap)] if rules.precompiled_charsmap else []
    undo = [decoders.ByteFallback(), decoders.Fuse()]
    if rules.remove_extra_whitespaces:
        steps += [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    if rules.add_dummy_prefix:
        steps += [normalizers.Prepend(" ")]
        undo += [decoders.Replace(SEPARATOR + " ", SEPARATOR), decoders.Strip(" ", 1, 0)]
    fast.normalizer, fast.decoder = normalizers.Sequence(steps), decoders.Sequence(undo)
    return fast


def _from_json(tokenizer: Tokenizer, spellings: Mapping[int, str]) -> tokenizers.Tokenizer:
    # "first" would add the leading space to a text's first line only.
    description = json.loads(
        tokenizer.serialized,
        object_hook=lambda node: node | {"prepend_scheme": "always"} if node.get("prepend_scheme") == "first" else node,
    )
    model, added = description["model"], description["added_tokens"]
    if isinstance(model["vocab"], list):
        model["vocab"] += [[new["content"], 0.0] for new in added if new["id"] >= len(model["vocab"])]
        model["vocab"] = [[spellings.get(token, name), score] for token, (name, score) in enumerate(model["vocab"])]
    else:
        names = {token: name for name, token in model["vocab"].items()} | {new["id"]: new["content"] for new in added}
        # Exchanged, in case the vocabulary has a line end of its own.
        exchanged = {token: names[tokenizer.separator] for token, name in names.items() if name == SEPARATOR}
        model["vocab"] = {name: token for token, name in (names | exchanged | dict(spellings)).items()}
    if model.get("dropout"):
        model["dropout"] = None
    kept = [new for new in added if not new["special"]]
    description |= {"added_tokens": kept, "padding": None, "truncation": None}
    fast = tokenizers.Tokenizer.from_str(json.dumps(description))
    if fast.pre_tokenizer is not None:
        # Transformers overrides the `add_prefix_space` of a pre-tokenizer that stands alone.
        fast.pre_tokenizer = pre_tokenizers.Sequence([fast.pre_tokenizer])
    return fast
