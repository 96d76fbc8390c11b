"""The two kinds of tokenizer file: SentencePiece models and Hugging Face's `tokenizer.json`."""

import json
import re
from functools import cached_property
from itertools import accumulate

import sentencepiece

from urchin.data.tokenizer import Tokenizer

_SPACE_MARK = "\u2581"
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_SEPARATORS = ("<s>", "<|endoftext|>", "</s>", "<|end_of_text|>", "<bos>", "<eos>", "[CLS]", "[SEP]")
_UNHEARD_OF = "\U00013000"  # A hieroglyph.
_FEW_LINES = 64  # Below this, starting threads costs more than it saves.
# Byte-level vocabularies write each byte that does not print as a character from U+0100 on.
_HIDDEN_BYTES = [*range(33), *range(127, 161), 173]
_BYTE_OF = {chr(256 + _HIDDEN_BYTES.index(byte) if byte in _HIDDEN_BYTES else byte): byte for byte in range(256)}


class SentencePieceTokenizer(Tokenizer):
    """A SentencePiece model. Its beginning-of-sentence token, or else its end token, is the separator."""

    file_name = "tokenizer.model"

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._model = sentencepiece.SentencePieceProcessor()
        try:
            self._model.LoadFromSerializedProto(serialized)
            self.vocab_size = self._model.GetPieceSize()
            self._model.IdToPiece(list(range(self.vocab_size)))  # Loading does not check their UTF-8.
        except (RuntimeError, ValueError, OSError) as error:
            raise ValueError("This is not a SentencePiece model.") from error
        self.unknown = self._model.unk_id()
        self.separator = self._model.bos_id() if self._model.bos_id() >= 0 else self._model.eos_id()
        if self.separator < 0:
            raise ValueError("The model has neither <s> nor </s> to end lines with.")

    @property
    def encodes_words_apart(self) -> bool:
        adds_space = len(self.encode(" ")) == 2
        return adds_space and self.lossless and not any(b" " in piece[1:] for piece in self._table)

    def _encode_lines(self, lines: list[str]) -> list[list[int]]:
        # SentencePiece would read a literal U+2581 as a space. A line end stands in for it, as no line holds one.
        if self._mark_ids and any(_SPACE_MARK in line for line in lines):
            encoded = self._encode_lines([line.replace(_SPACE_MARK, "\n") for line in lines])
            return [[new for token in ids for new in self._mark_ids.get(token, [token])] for ids in encoded]
        return list(map(self._model.Encode, lines)) if len(lines) < _FEW_LINES else self._model.Encode(lines)

    @cached_property
    def _mark_ids(self) -> dict[int, list[int]]:
        """From a line end's byte to those of U+2581, if the model spells text in bytes and leaves it as it is."""
        line_end, *mark = (self._model.PieceToId(f"<0x{byte:02X}>") for byte in f"\n{_SPACE_MARK}".encode())
        return {line_end: mark} if self._model.Decode(self._model.Encode("\n  .")) == "\n  ." else {}

    def _ends(self, line: str, ids: list[int]) -> list[int]:
        pieces, raw = [self._table[token] for token in ids], line.encode()
        spelled = b"".join(pieces)
        if spelled in (raw, b" " + raw):
            return _character_ends(line, pieces, len(spelled) - len(raw))
        # The model normalised the line, or met an unknown character: go through its own alignment.
        normalised, origins = self._model.Normalize(line, with_offsets=True)
        surfaces = zip(ids, pieces, self._model.EncodeAsPieces(line), strict=True)
        pieces = [piece if self._model.IsByte(token) else surface.encode() for token, piece, surface in surfaces]
        return [origins[end] for end in _character_ends(normalised, pieces, 0)]

    def _decode_line(self, ids: list[int]) -> str:
        return self._model.Decode(ids)

    @cached_property
    def _table(self) -> list[bytes]:
        return self.pieces()

    def _piece(self, token: int) -> bytes:
        special = self._model.IsControl(token) or self._model.IsUnknown(token)
        return b"" if special else _piece_bytes(self._model.IdToPiece(token))


class JsonTokenizer(Tokenizer):
    """A `tokenizer.json`. Its templates, padding, truncation and dropout are switched off."""

    file_name = "tokenizer.json"

    def __init__(self, serialized: bytes) -> None:
        import tokenizers.models

        self.serialized = serialized
        try:
            self._model = tokenizers.Tokenizer.from_str(serialized.decode("utf-8-sig"))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # The library raises plain Exception, or panics, which is not even that.
            raise ValueError(f"This is not a tokenizer.json ({error}).") from error
        model = self._model
        model.no_padding()
        model.no_truncation()
        model.encode_special_tokens = True
        if isinstance(model.model, tokenizers.models.BPE):
            model.model.dropout = None  # pyright: ignore[reportAttributeAccessIssue]
        self.vocab_size = max(model.get_vocab().values(), default=-1) + 1
        self._added = model.get_added_tokens_decoder()
        special = sorted(token for token, added in self._added.items() if added.special)
        candidates = [*model.encode("").ids, *map(model.token_to_id, _SEPARATORS), *special]
        separator = next((token for token in candidates if token is not None), None)
        if separator is None:
            raise ValueError("The tokenizer has no special token, such as <s> or <|endoftext|>, to end lines with.")
        self.separator = separator
        model.post_processor = None  # Some also trim the offsets.
        try:
            model.encode(_UNHEARD_OF)
        except Exception as error:
            raise ValueError(
                f"It has no unknown token, so it fails on text outside its vocabulary ({error})."
            ) from error
        description = json.loads(serialized)
        name = description["model"].get("unk_token")
        self.unknown = model.token_to_id(name) if name else description["model"].get("unk_id")
        self._byte_level = '"ByteLevel"' in json.dumps([description.get("pre_tokenizer"), description.get("decoder")])

    def _encode_lines(self, lines: list[str]) -> list[list[int]]:
        encoded = [encoding.ids for encoding in self._model.encode_batch_fast(lines)]
        return [
            self._aligned(line)[0] if self.separator in ids else ids for line, ids in zip(lines, encoded, strict=True)
        ]

    def _ends(self, line: str, ids: list[int]) -> list[int]:
        return self._aligned(line)[1]

    def _aligned(self, line: str) -> tuple[list[int], list[int]]:
        """Ids and ends. A vocabulary that matches the separator's spelling in text gets it a character at a time."""
        encoding, ids, ends = self._model.encode(line), [], []
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            spelled = [token]
            if token == self.separator:
                spelled = [t for char in line[start:end] for t in self._model.encode(char).ids if t != token]
            ids += spelled
            ends += [end] * len(spelled)
        return ids, ends

    def _decode_line(self, ids: list[int]) -> str:
        return self._model.decode(ids, skip_special_tokens=False)

    def _piece(self, token: int) -> bytes:
        piece = self._model.id_to_token(token)
        if piece is None or token == self.unknown:
            return b""
        if token in self._added:
            return b"" if self._added[token].special else piece.encode()
        if self._byte_level:
            return b"".join(bytes([_BYTE_OF[char]]) if char in _BYTE_OF else char.encode() for char in piece)
        if _BYTE_PIECE.fullmatch(piece):
            return _piece_bytes(piece)
        anchor = self._model.encode("a").ids
        return self._decode_line([*anchor, token]).removeprefix(self._decode_line(anchor)).encode()


def _piece_bytes(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace(_SPACE_MARK, " ").encode()


def _character_ends(text: str, pieces: list[bytes], added: int) -> list[int]:
    """Where each piece ends in `text`, which they spell after `added` bytes of their own."""
    ends = [end - added for end in accumulate(map(len, pieces))]
    if text.isascii():
        return ends
    begun = [0, *accumulate(byte & 0xC0 != 0x80 for byte in text.encode())]
    return [begun[end] for end in ends]
