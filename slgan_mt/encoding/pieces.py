"""Turn units into the encoder's input: vocabulary pieces, in overlapping windows where one is too short."""

import unicodedata
from collections import defaultdict
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from slgan_mt.data.sentence import Unit
from slgan_mt.encoding.ragged import Ints, Ragged, numbered, offsets_of, ranges, rolled, sizes_of
from slgan_mt.encoding.units import Units, code_points, slices

MAX_PIECES = 32  # of one unit; its tag is read from the first
_SPACE_MARKS = ("Ġ", "▁")  # of byte-level vocabularies, and of SentencePiece's
_CODE_POINTS = 0x110000
# The wide and the half-width forms of letters and digits.
_USUAL_WIDTH = {
    point: unicodedata.normalize("NFKC", chr(point)) for point in range(0xFF00, 0xFFE0) if chr(point).isalnum()
}
_PLAIN_PUNCTUATION = str.maketrans("“”‘’—–―…", "\"\"''---.")


class Pieces(NamedTuple):
    ids: Ints  # the windows end to end, each between the encoder's control tokens
    windows: list[int]  # their lengths
    rows: Ints  # where in `ids` each unit is read


class _UnitPieces(NamedTuple):
    opening: list[int]
    continuing: list[int]  # after a unit that the tokenizer would keep in the same word
    joins_next: bool


class PieceTokenizer:
    """Tokenizes each unit alone, so that no piece spans two units and one unknown character hides no other.

    A `canonical` one gives the same pieces in any width and composition. Models of format 1 were trained without that.
    """

    def __init__(
        self, backend: Tokenizer, unknown_id: int, window: int, unit: Unit = "char", canonical: bool = True
    ) -> None:
        self.unit, self.canonical = unit, canonical
        self.backend, self.unknown_id, self.window = backend, unknown_id, window
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # a literal "[SEP]" is five characters
        self._unusable = {index for index, token in backend.get_added_tokens_decoder().items() if token.special}
        self._unusable.add(unknown_id)
        framed = backend.encode("a")
        content = np.flatnonzero(np.equal(framed.special_tokens_mask, 0))
        self.before, self.after = framed.ids[: content[0]], framed.ids[content[-1] + 1 :]
        self.room = window - len(self.before) - len(self.after)  # for a text's own pieces
        self._cached_unit = lru_cache(maxsize=2**18)(self._tokenize_unit)

    def __reduce__(self) -> tuple[Any, ...]:
        return PieceTokenizer, (self.backend, self.unknown_id, self.window, self.unit, self.canonical)

    def __call__(self, units: Units, cuts: Ints | None = None) -> Pieces:
        """One text, or the lines of one, of which `cuts` holds the offsets in units."""
        return self.frame(self.tokenize(units), np.array([0, len(units.starts)]) if cuts is None else cuts)[0]

    def tokenize(self, units: Units) -> Ragged:
        """The pieces of each unit. Python sees each distinct unit once."""
        keys = code_points(units.text)[units.starts].astype(np.int64)
        longer = np.flatnonzero(units.ends - units.starts != 1)
        numbers: dict[str, int] = defaultdict(count(_CODE_POINTS).__next__)
        keys[longer] = [*map(numbers.__getitem__, slices(units.text, units.starts[longer], units.ends[longer]))]
        distinct, which = numbered(keys)
        tokenized = list(map(self._cached_unit, [*map(chr, distinct[distinct < _CODE_POINTS].tolist()), *numbers]))
        forms = [form for each in tokenized for form in (each.opening, each.continuing)]
        table = Ragged.of(np.fromiter(chain.from_iterable(forms), np.int64), forms)
        joins_next = np.array([each.joins_next for each in tokenized], dtype=bool)[which]
        chosen = 2 * which + (rolled(joins_next, 1) & ~units.after_space)
        sizes = table.sizes[chosen]
        return Ragged(table.values[ranges(table.offsets[chosen], sizes)], offsets_of(sizes))

    def frame(self, unit_pieces: Ragged, cuts: Ints) -> tuple[Pieces, Ints]:
        """The windows of every text, and the offsets of the texts in their ids. A text with no unit has no window."""
        before, after, room = len(self.before), len(self.after), self.room
        firsts, sizes = unit_pieces.offsets[cuts[:-1]], sizes_of(unit_pieces.offsets[cuts])
        excess = np.maximum(sizes - room, 0)
        stride = room - room // 4  # so that windows overlap by a quarter at least
        counts = -(-excess // stride) + (sizes > 0)  # [texts]: of windows
        text = np.repeat(np.arange(len(counts)), counts)  # [windows]: the text of each
        place = ranges(np.zeros_like(counts), counts)  # [windows]: its number within that text
        starts = firsts[text] + place * excess[text] // np.maximum(counts[text] - 1, 1)
        lengths = np.minimum(sizes[text], room)
        # A window is three slices of `source`: control tokens, its own pieces, and control tokens.
        source = np.concatenate([np.array(self.before + self.after, dtype=np.int64), unit_pieces.values])
        origins, extents = np.empty((2, len(starts), 3), np.int64)
        origins[:], extents[:] = (0, 0, before), (before, 0, after)
        origins[:, 1], extents[:, 1] = before + after + starts, lengths
        ids = source[ranges(origins.ravel(), extents.ravel())]
        offsets = offsets_of(before + lengths + after)
        # Each unit is read from the window whose middle is nearest.
        borders = np.where(place > 0, (rolled(starts, 1) + starts + room) // 2, starts)
        chosen = borders.searchsorted(unit_pieces.offsets[:-1], side="right") - 1
        rows = (offsets[:-1] + before - starts)[chosen] + unit_pieces.offsets[:-1]
        return Pieces(ids, sizes_of(offsets).tolist(), rows), offsets[offsets_of(counts)]

    def windows(self, tokens: int) -> list[int]:
        """The lengths of a text's windows, from their sum."""
        return [tokens] if tokens <= self.window else [self.window] * (tokens // self.window)

    @cached_property
    def mask_id(self) -> int:
        """What hid a piece in pretraining."""
        return next(filter(None, map(self.backend.token_to_id, ("[MASK]", "<mask>"))), self.unknown_id)

    @cached_property
    def identity(self) -> str:
        """Equal for tokenizers that tokenize alike."""
        return sha256(
            repr((self.unknown_id, self.window, self.unit, self.canonical, self.backend.to_str())).encode()
        ).hexdigest()

    def _tokenize_unit(self, unit: str) -> _UnitPieces:
        unit = unit.encode(errors="replace").decode()  # a lone surrogate cannot reach the tokenizer
        if self.canonical:
            unit = unicodedata.normalize("NFC", unit.translate(_USUAL_WIDTH))
        narrow = unicodedata.normalize("NFKC", unit.translate(_PLAIN_PUNCTUATION))
        for form in (unit, unicodedata.normalize("NFC", unit), narrow, narrow.lower()):
            # The space makes byte-level vocabularies mark the start of a word.
            ids = self._encode(" " + form)
            if ids and self._unusable.isdisjoint(ids):
                break
        else:
            ids = [self.unknown_id if piece in self._unusable else piece for piece in ids] or [self.unknown_id]
            return _UnitPieces(ids, ids, joins_next=False)
        prefix = getattr(self.backend.model, "continuing_subword_prefix", None) or ""
        if self.canonical and self.unit == "word":  # whether or not a space stood before it, as in a file of tokens
            return _UnitPieces(ids, ids, joins_next=False)
        if self.canonical and not prefix:
            return _UnitPieces(ids, self._without_space(form), joins_next=True)
        inner = self.backend.token_to_id(prefix + self._normalized(form).strip())
        stands_alone = inner in self._unusable or not self._is_one_word("a" + form)
        return _UnitPieces(ids, ids if inner is None or stands_alone else [inner], self._is_one_word(form + "a"))

    def _encode(self, text: str) -> list[int]:
        encoding = self.backend.encode(text, add_special_tokens=False)
        # A unit's tag is read from its first piece, which must be more than the mark of a space.
        bare_space = self.canonical and len(encoding.ids) > 1 and encoding.tokens[0] in _SPACE_MARKS
        return encoding.ids[bare_space : bare_space + MAX_PIECES]

    def _without_space(self, unit: str) -> list[int]:
        """For vocabularies that mark the start of a word, and whose tokenizer may add that mark by itself."""
        ids = self._encode(unit) or [self.unknown_id]
        first = self.backend.id_to_token(ids[0]) or " "
        inner = self.backend.token_to_id(first[1:]) if first[0] in _SPACE_MARKS else None
        return ids if inner is None or inner in self._unusable else [inner, *ids[1:]]

    def _normalized(self, text: str) -> str:
        return self.backend.normalizer.normalize_str(text) if self.backend.normalizer else text

    def _is_one_word(self, text: str) -> bool:
        splitter = self.backend.pre_tokenizer
        return splitter is None or len(splitter.pre_tokenize_str(self._normalized(text))) == 1
