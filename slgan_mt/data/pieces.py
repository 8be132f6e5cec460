"""Turn units into the encoder's input: vocabulary pieces, in overlapping windows where one is too short."""

import unicodedata
from collections import defaultdict
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from slgan_mt.data.ragged import Ints, Ragged, numbered, offsets_of, ranges
from slgan_mt.data.units import Units, code_points, slices

MAX_PIECES = 32  # of one unit; its tag is read from the first
_CODE_POINTS = 0x110000
_PLAIN_PUNCTUATION = str.maketrans("“”‘’—–―…", "\"\"''---.")


class Pieces(NamedTuple):
    ids: Ints  # the windows end to end, each between the encoder's control tokens
    windows: list[int]  # their lengths
    rows: Ints  # where in `ids` each unit is read


class _Spelling(NamedTuple):
    opening: list[int]
    continuing: list[int]  # after a unit that the tokenizer would keep in the same word
    joins_next: bool


class Speller:
    """Spells each unit alone, so that no piece spans two units and one unknown character hides no other."""

    def __init__(self, tokenizer: Tokenizer, unknown_id: int, window: int) -> None:
        self.tokenizer, self.unknown_id, self.window = tokenizer, unknown_id, window
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a literal "[SEP]" is five characters
        self._unusable = {index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        self._unusable.add(unknown_id)
        framed = tokenizer.encode("a")
        content = np.flatnonzero(np.equal(framed.special_tokens_mask, 0))
        self._before, self._after = framed.ids[: content[0]], framed.ids[content[-1] + 1 :]
        self.room = window - len(self._before) - len(self._after)  # for a text's own pieces
        self._spelling = lru_cache(maxsize=2**18)(self._spell)

    def __call__(self, units: Units, cuts: Ints | None = None) -> Pieces:
        """One text, or the lines of one, of which `cuts` holds the offsets in units."""
        return self.frame(self.spell(units), np.array([0, len(units.starts)]) if cuts is None else cuts)[0]

    def spell(self, units: Units) -> Ragged:
        """The pieces of each unit. Python sees each distinct unit once."""
        keys = code_points(units.text)[units.starts].astype(np.int64)
        longer = np.flatnonzero(units.ends - units.starts != 1)
        numbers: dict[str, int] = defaultdict(count(_CODE_POINTS).__next__)
        keys[longer] = [*map(numbers.__getitem__, slices(units.text, units.starts[longer], units.ends[longer]))]
        distinct, which = numbered(keys)
        spellings = list(map(self._spelling, [*map(chr, distinct[distinct < _CODE_POINTS].tolist()), *numbers]))
        forms = [form for spelling in spellings for form in (spelling.opening, spelling.continuing)]
        table = Ragged.of(np.fromiter(chain.from_iterable(forms), np.int64), forms)
        joins_next = np.array([spelling.joins_next for spelling in spellings], dtype=bool)[which]
        chosen = 2 * which + (np.roll(joins_next, 1) & ~units.after_space)
        sizes = table.sizes[chosen]
        return Ragged(table.values[ranges(table.offsets[chosen], sizes)], offsets_of(sizes))

    def frame(self, spelled: Ragged, cuts: Ints) -> tuple[Pieces, Ints]:
        """The windows of every text, and the offsets of the texts in their ids. A text with no unit has no window."""
        before, after, room = len(self._before), len(self._after), self.room
        firsts, sizes = spelled.offsets[cuts[:-1]], np.diff(spelled.offsets[cuts])
        excess = np.maximum(sizes - room, 0)
        counts = -(-excess // (room - room // 4)) + (sizes > 0)
        text, place = np.repeat(np.arange(len(counts)), counts), ranges(np.zeros_like(counts), counts)  # by window
        starts = firsts[text] + place * excess[text] // np.maximum(counts[text] - 1, 1)
        lengths = np.minimum(sizes[text], room)
        # A window is three slices of `source`: control tokens, its own pieces, and control tokens.
        source = np.concatenate([np.array(self._before + self._after, dtype=np.int64), spelled.values])
        parts = (0, before + after + starts, before), (before, lengths, after)
        ids = source[ranges(*(np.stack(np.broadcast_arrays(*part), axis=1).ravel() for part in parts))]
        offsets = offsets_of(before + lengths + after)
        # Each unit is read from the window whose middle is nearest.
        reigns = np.where(place > 0, (np.roll(starts, 1) + starts + room) // 2, starts)
        chosen = reigns.searchsorted(spelled.offsets[:-1], side="right") - 1
        rows = (offsets[:-1] + before - starts)[chosen] + spelled.offsets[:-1]
        return Pieces(ids, np.diff(offsets).tolist(), rows), offsets[offsets_of(counts)]

    def windows(self, tokens: int) -> list[int]:
        """The lengths of a text's windows, from their sum."""
        return [tokens] if tokens <= self.window else [self.window] * (tokens // self.window)

    @cached_property
    def identity(self) -> str:
        """Equal for spellers that spell alike."""
        return sha256(f"{self.unknown_id} {self.window} {self.tokenizer.to_str()}".encode()).hexdigest()

    def _spell(self, unit: str) -> _Spelling:
        unit = unit.encode(errors="replace").decode()  # a lone surrogate cannot reach the tokenizer
        narrow = unicodedata.normalize("NFKC", unit.translate(_PLAIN_PUNCTUATION))
        for form in (unit, unicodedata.normalize("NFC", unit), narrow, narrow.lower()):
            # The space makes byte-level vocabularies spell the start of a word.
            ids = self.tokenizer.encode(" " + form, add_special_tokens=False).ids[:MAX_PIECES]
            if ids and self._unusable.isdisjoint(ids):
                break
        else:
            ids = [self.unknown_id if piece in self._unusable else piece for piece in ids] or [self.unknown_id]
            return _Spelling(ids, ids, joins_next=False)
        prefix = getattr(self.tokenizer.model, "continuing_subword_prefix", None) or ""
        inner = self.tokenizer.token_to_id(prefix + self._normalized(form).strip())
        stands_alone = inner in self._unusable or not self._is_one_word("a" + form)
        return _Spelling(ids, ids if inner is None or stands_alone else [inner], self._is_one_word(form + "a"))

    def _normalized(self, text: str) -> str:
        return self.tokenizer.normalizer.normalize_str(text) if self.tokenizer.normalizer else text

    def _is_one_word(self, text: str) -> bool:
        splitter = self.tokenizer.pre_tokenizer
        return splitter is None or len(splitter.pre_tokenize_str(self._normalized(text))) == 1
