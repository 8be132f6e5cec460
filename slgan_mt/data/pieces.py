"""Turn units into the encoder's input: vocabulary pieces, in overlapping windows where one is too short."""

import math
import unicodedata
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from slgan_mt.data.units import Ints, Units

MAX_PIECES = 32  # of one unit; its tag is read from the first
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
        self._spelling = lru_cache(maxsize=2**18)(self._spell)

    def __call__(self, units: Units) -> Pieces:
        spelled = []
        joined = False
        for spelling, after_space in zip(map(self._spelling, units.texts), units.after_space.tolist(), strict=True):
            spelled.append(spelling.continuing if joined and not after_space else spelling.opening)
            joined = spelling.joins_next
        sizes = np.fromiter(map(len, spelled), np.int64, len(spelled))
        return self._frame(list(chain.from_iterable(spelled)), sizes.cumsum() - sizes)

    def _frame(self, ids: list[int], firsts: Ints) -> Pieces:
        room = self.window - len(self._before) - len(self._after)
        if len(ids) <= room:
            framed = self._before + ids + self._after
            return Pieces(np.array(framed), [len(framed)], firsts + len(self._before))
        stride = room - room // 4
        count = math.ceil((len(ids) - room) / stride) + 1
        starts = np.arange(count) * (len(ids) - room) // (count - 1)
        # Each unit is read from the window whose middle is nearest.
        chosen = np.searchsorted((starts[1:] + starts[:-1] + room) // 2, firsts, side="right")
        windows = [self._before + ids[start : start + room] + self._after for start in starts]
        rows = chosen * self.window + len(self._before) + firsts - starts[chosen]
        return Pieces(np.concatenate(windows), [self.window] * count, rows)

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
