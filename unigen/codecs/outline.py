"""A request's template, terms and length as a canvas: pinned tokens, and rules for the others."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import TokenCodec
from unigen.codecs.constraints import PUNCTUATION, Controls, joints
from unigen.errors import UserError
from unigen.text.words import is_unspaced

START, MARK, GLUED, OTHER = 1, 2, 4, 8
"""Kinds of token: it begins a word, closes one, goes on with one, or is white space or half a character."""

ANY = START | MARK | GLUED | OTHER

GAP = re.compile(r"(?<!\w)_+(?!\w)", re.ASCII)
MOST_PHRASES = 100

type Ids = NDArray[np.int64]


@lru_cache(maxsize=8)
def token_kinds(codec: TokenCodec) -> Ids:
    """(vocabulary,) with zero for the special tokens."""
    kinds = np.zeros(codec.size, np.int64)
    for token in codec.ordinary:
        text = codec.spelling(token).decode(errors="replace")
        if "\ufffd" in text or not text.isprintable() or not re.fullmatch(r" ?\S+", text):
            kinds[token] = OTHER
        else:
            kinds[token] = START if text[0] == " " else MARK if joints(codec)[token] == PUNCTUATION else GLUED
    return kinds


def has_term(text: str, term: str) -> bool:
    """Not inside a longer word. In a script with no spaces, any place between characters will do."""
    padded = f" {text} "
    for match in re.finditer(f"(?={re.escape(term)})", padded):
        start, end = match.start(), match.start() + len(term)
        joins = (padded[start - 1], term[0]), (padded[end : end + 1] or " ", term[-1])
        if all(not outer.isalnum() or is_unspaced(outer) or is_unspaced(inner) for outer, inner in joins):
            return True
    return False


def fits_template(text: str, template: str) -> bool:
    """Whether the text is the template with something in each gap."""
    first, *middle, last = GAP.split(template.strip())
    end = len(first)
    for phrase in middle:  # the earliest place of each leaves most room for the rest
        if (found := text.find(phrase, end + 1)) < 0:
            return False
        end = found + len(phrase)
    return text.startswith(first) and text.endswith(last) and end < len(text) - len(last)


PROMISES: dict[str, Callable[[str, Any], bool]] = {
    "length": lambda text, words: len(text.split()) == words,
    "template": fits_template,
    "terms": lambda text, terms: all(has_term(text, term) for term in terms),
}
"""Whether a final text meets each control that a layout promises."""


class Layout(NamedTuple):
    tokens: Ids  # (size,) masks where the model writes
    allowed: Ids  # (size,) the kinds of token that may go there, as bits
    starts: int | None  # how many words must begin at the places that need not begin one, but may

    @property
    def flexible(self) -> NDArray[np.bool_]:
        return (self.allowed & START > 0) & (self.allowed != START)


class Phrase(NamedTuple):
    ids: Ids
    after: int  # the kinds of token that may follow it
    room: int  # the fewest free places before it


class Outline:
    """Raises `UserError` for controls that contradict each other, or that the vocabulary cannot spell."""

    def __init__(self, codec: TokenCodec, controls: Controls) -> None:
        self.codec, self.words, self.kinds = codec, controls.length, token_kinds(codec)
        texts = GAP.split(controls.template.strip() or "_")
        if len(texts) == 1:
            raise UserError("a template needs a gap, written as _ or ___")
        if len(texts) + len(controls.terms) > MOST_PHRASES:
            raise UserError(f"a request may have at most {MOST_PHRASES} gaps and terms")
        if not (self.kinds == START).any():
            raise UserError("these controls need a vocabulary whose pieces begin words")
        limit = getattr(codec, "max_tokens", 1024)
        self.is_closed = bool(texts[0] and texts[-1])
        self.fixed = [self._phrase(text, place, len(texts)) for place, text in enumerate(texts)]
        given, self.terms = list(texts), list[Phrase]()
        for term in sorted(controls.terms, key=len, reverse=True):
            if not any(has_term(text, term) for text in given):
                given.append(term)
                glued = is_unspaced(term[0])  # then a free token before it keeps any space of the template
                after = START | MARK | GLUED * is_unspaced(term[-1])
                self.terms.append(Phrase(self._spelt(term if glued else f" {term}"), after, int(glued)))
        self.pinned = np.concatenate([phrase.ids for phrase in (*self.fixed, *self.terms)])
        self.gaps = len(texts) - 1
        tight = len(self.pinned) + self.gaps + sum(term.room for term in self.terms)
        if max(tight, self.words or 0) > limit:
            raise UserError(f"these controls ask for more than task.max_tokens={limit} tokens")
        spare = self._packed(tight + 1).starts
        if spare is not None and spare < 0:
            raise UserError(
                f"length={self.words} is too short: the rest needs {(self.words or 0) - spare} words"
            )
        self.least = tight + (len(self.terms) if spare is None else spare + 1)

    def _spelt(self, text: str) -> Ids:
        """The ids that add exactly this to a text."""
        for anchor in ("a", "0", "."):  # a piece may span the joint with one of them
            head, ids = self.codec.encode(anchor), self.codec.encode(anchor + text)
            if np.array_equal(ids[: len(head)], head) and self.codec.decode(ids) == anchor + text:
                return ids[len(head) :]
        raise UserError(f"the model's vocabulary cannot spell {text.strip()!r:.60}")

    def _phrase(self, text: str, place: int, count: int) -> Phrase:
        """The space before a gap belongs to the gap's first token."""
        opens = text.endswith(" ") or not text
        text = text.removesuffix(" ") if place < count - 1 else text
        ids = self._spelt(text) if place else self.codec.encode(text)
        return Phrase(ids, START if opens else MARK | GLUED, int(place > 0))

    def _layout(self, size: int, phrases: Sequence[Phrase], places: Sequence[int]) -> Layout:
        tokens = np.full(size, self.codec.mask)
        allowed = np.full(size + 1, ANY & ~OTHER if self.words else ANY)
        for phrase, place in zip(phrases, places, strict=True):
            end = place + len(phrase.ids)
            tokens[place:end], allowed[place:end] = phrase.ids, 0
            allowed[end] = phrase.after if len(phrase.ids) or end < size else 0
        layout = Layout(tokens, allowed[:size], None)
        if not self.words:
            return layout
        start, glued = (int(np.argmax(self.kinds == kind)) for kind in (START, GLUED))
        fewest = np.where(layout.allowed == START, start, np.where(layout.allowed > 0, glued, tokens))
        return layout._replace(starts=self.words - len(self.codec.decode(fewest).split()))

    def _with_terms(self, homes: Sequence[tuple[int, int]], room: int) -> list[Phrase]:
        """`homes` has each term's gap and its place in it."""
        phrases, order = [self.fixed[0]], sorted(range(len(homes)), key=homes.__getitem__)
        for gap, closing in enumerate(self.fixed[1:]):
            own = [self.terms[number] for number in order if homes[number][0] == gap]
            phrases += [term._replace(room=max(term.room, room * (at > 0))) for at, term in enumerate(own)]
            phrases.append(closing._replace(room=room) if own else closing)
        return phrases

    def _packed(self, size: int) -> Layout:
        """The layout with the fewest words: the terms open the last gap, which has all the spare places."""
        phrases = self._with_terms([(self.gaps - 1, 0)] * len(self.terms), 0)
        sizes = np.array([phrase.room + len(phrase.ids) for phrase in phrases])
        places = [*(sizes.cumsum() - [len(own.ids) for own in phrases])[:-1], size - len(phrases[-1].ids)]
        return self._layout(size, phrases, places)

    def sizes(self, tokens: int, words: int, *, has_source: bool) -> list[int]:
        """The canvases to try, given the size of a free draft."""
        if self.words:
            tokens = round(self.words * min(tokens / max(words, 1), 3))
        elif self.is_closed and not has_source:  # a draft that never saw the template says little of its gaps
            return [self.least + more * -(-self.gaps // 3) for more in (0, 1, 2, 3, 4, 6, 8, 12)]
        elif not has_source:
            tokens = max(tokens, self.least + 3 * self.gaps)
        return [max(tokens - 1, self.least) + more for more in (1, 0, 2, 3)]

    def lay(self, scores: NDArray[Any]) -> Layout:
        """Each phrase where it is likeliest. `scores` (size, pinned) are log-probabilities of `pinned`."""
        size = len(scores)
        columns = dict(zip(self.pinned.tolist(), scores.T, strict=True))

        def fit(ids: Ids) -> NDArray[Any]:
            """Of the phrase at each place where it could start."""
            count = size - len(ids) + 1
            return sum(
                (columns[own][at : at + count] for at, own in enumerate(ids.tolist())), np.zeros(count)
            )

        def arrange(phrases: Sequence[Phrase]) -> list[int]:
            return best_places([fit(own.ids) for own in phrases], [own.room for own in phrases], size)

        gaps = arrange(self.fixed)[1:-1]
        wishes = [int(fit(term.ids).argmax()) for term in self.terms]
        homes = [(int(np.searchsorted(gaps, wish, "right")), wish) for wish in wishes]
        for room in (1, 0):
            phrases = self._with_terms(homes, room)
            if sum(own.room + len(own.ids) for own in phrases) <= size:
                layout = self._layout(size, phrases, arrange(phrases))
                if 0 <= (layout.starts or 0) <= layout.flexible.sum():
                    return layout
        return self._packed(size)


@lru_cache(maxsize=1024)
def outline_of(codec: TokenCodec, controls: Controls) -> Outline:
    """One outline serves a request's check and its search, and every request with the same controls."""
    return Outline(codec, controls)


def best_places(fits: Sequence[NDArray[Any]], rooms: Sequence[int], size: int) -> list[int]:
    """Where each phrase starts, for the highest sum of `fits`: in order, from the first place to the last.

    A phrase of n tokens has `size - n + 1` fits, and at least its `rooms` free places before it.
    """
    totals = [np.where(np.arange(len(fits[0])) == 0, fits[0], -np.inf)]
    steps = [size + 1 - len(before) + room for before, room in zip(fits, rooms[1:], strict=False)]
    for fit, step in zip(fits[1:], steps, strict=True):
        reached = np.concatenate([np.full(step, -np.inf), np.maximum.accumulate(totals[-1])])
        totals.append(fit + reached[: len(fit)])
    places = [len(fits[-1]) - 1]
    for total, step in zip(totals[-2::-1], steps[::-1], strict=True):
        places.append(int(total[: places[-1] - step + 1].argmax()))
    return places[::-1]
