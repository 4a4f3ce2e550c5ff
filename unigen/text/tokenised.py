"""English with spaces around its marks and clitics, as older corpora and their scorers have it."""

import re

_SHORTENED = r"(?i:etc|mrs?|ms|dr|st|vs|(?:[a-z]\.)+[a-z])\."
_CLITIC = r"(?i:n't|'(?:s|m|d|re|ve|ll))"
_CHUNK = re.compile(rf"""(["(\[$]*+)({_SHORTENED}|.*?)({_CLITIC})?((?:[.,;:!?%)\]"]){{0,16}})""", re.S)
_MARK = re.compile(r"\.+|.")


def tokenise(text: str) -> list[str]:
    """Text that is tokenised already keeps its tokens."""
    tokens = []
    for chunk in text.split():
        match = _CHUNK.fullmatch(chunk)
        assert match is not None
        tokens += [*match[1], *filter(None, (match[2], match[3])), *_MARK.findall(match[4])]
    return tokens


def detokenise(text: str) -> str:
    text = re.sub(r'(?<!\S)" ([^"]*) "(?!\S)', r'"\1"', " ".join(text.split()))
    text = re.sub(rf'(?<=\S) (?=(?:{_CLITIC}|[.,;:!?%)\]]+)(?:[ "]|$))', "", text)
    return re.sub(r"(?<!\S)([(\[$]) ", r"\1", text)
