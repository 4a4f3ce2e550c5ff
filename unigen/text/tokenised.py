"""English with spaces around its marks and clitics, as older corpora and their scorers have it."""

import re

_SHORTENED = r"(?i:etc|mrs?|ms|dr|st|vs|(?:[a-z]\.)+[a-z])\."
_CLITIC = r"(?i:n't|'(?:s|m|d|re|ve|ll))"
_CHUNK = re.compile(rf"""(["(\[$£€]*+)({_SHORTENED}|.*?)({_CLITIC})?((?:[.,;:!?%)\]"]){{0,16}})""", re.S)
_TWO_STOPS = re.compile(r"\w\.\.\Z")  # neither a stop nor an ellipsis
_MARK = re.compile(r"\.+|.")


def token_groups(text: str) -> list[list[str]]:
    """The tokens of each stretch between spaces. Where one stop stands alone, others are words' own."""
    chunks, groups = text.split(), []
    is_tokenised = not {*chunks}.isdisjoint(".?!")
    for chunk in chunks:
        match = _CHUNK.fullmatch(chunk)
        assert match is not None
        parts = [*match[1], *filter(None, (match[2], match[3])), *_MARK.findall(match[4])]
        groups.append([chunk] if chunk[-1] == "." and (is_tokenised or _TWO_STOPS.search(chunk)) else parts)
    return groups


def tokenise(text: str) -> list[str]:
    """Text that is tokenised already keeps its tokens."""
    return [token for group in token_groups(text) for token in group]


def detokenise(text: str) -> str:
    text = re.sub(r'(?<!\S)" ([^"]*) "(?!\S)', r'"\1"', " ".join(text.split()))
    text = re.sub(rf'(?<=\S) (?=(?:{_CLITIC}|[.,;:!?%)\]]+)(?:[ "]|$))', "", text)
    return re.sub(r"(?<!\S)([(\[$]) ", r"\1", text)
