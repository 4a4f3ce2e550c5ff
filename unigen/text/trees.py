"""Intents and slots over a request's words, and their spellings as brackets, BIO tags and JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from unigen.errors import UserError
from unigen.text.words import Word, split_words

INTENT, SLOT = "IN:", "SL:"
DEEPEST = 32
_BRACKET = re.compile(r"\\(.)|\[((?:IN|SL):[^\s\[\]]+)|([\[\]])", re.I | re.S)


@dataclass(slots=True)
class Node:
    label: str  # with its prefix
    start: int  # in words
    end: int
    children: list[Node] = field(default_factory=list)

    @property
    def is_intent(self) -> bool:
        return self.label.startswith(INTENT)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


def label_of(prefix: str, name: str) -> str:
    """A name may hold no space or bracket, which would end it."""
    if not name.strip():
        raise UserError(f"{'an intent' if prefix == INTENT else 'a slot'} has no name")
    return prefix + re.sub(r"[\s\[\]]+", "_", name.strip())


def read_brackets(text: str, *, strict: bool = True) -> tuple[Node, list[str]]:
    """The tree and its words. Unless `strict`, any text gives a tree, whose label may be empty."""
    top, words, run, end, faults = Node("", 0, 0), list[str](), "", 0, []
    path = [top]
    for match in _BRACKET.finditer(f"{text} ]"):
        run, end = run + match.string[end : match.start()] + (match[1] or ""), match.end()
        if match[1]:
            continue
        if run.strip() and len(path) == 1:
            faults.append("has words outside its brackets")
        words += [word.text for word in split_words(run)]
        run = ""
        if end > len(text):
            break
        if match[2] and len(path) <= DEEPEST:
            node = Node(match[2][:3].upper() + match[2][3:], len(words), len(words))
            if node.is_intent == path[-1].is_intent or (path[-1] is top and top.children):
                faults.append("must be one intent, in which slots and intents alternate")
            path[-1].children.append(node)
            path.append(node)
        elif match[3] == "]" and len(path) > 1:
            path[-1].end = len(words)
            if path.pop().start == len(words):
                faults.append("has brackets with no words")
        else:
            faults.append(
                f"is over {DEEPEST} deep" if match[2] else f"has a stray {match[3]}; write \\{match[3]}"
            )
    for node in path:
        node.end = len(words)
    if strict and (faults or len(path) > 1 or not top.children):
        reason = faults[0] if faults else "lacks a ]" if top.children else "has no [IN:NAME ... ]"
        raise UserError(f"the tree {reason}")
    intent = next((node for node in top.children if node.is_intent), Node("", 0, 0))
    rest = [node for node in top.children if node is not intent]
    return Node(intent.label, 0, len(words), intent.children + rest), words


def well_formed(node: Node) -> Node:
    """Without the children that are empty, overlap an earlier one, or are of their parent's kind."""
    children, end = [], node.start
    for child in sorted(node.children, key=lambda child: child.start):
        kept = Node(child.label, max(child.start, end), min(child.end, node.end), child.children)
        if kept.start < kept.end and kept.is_intent != node.is_intent:
            children.append(well_formed(kept))
            end = kept.end
    return Node(node.label, node.start, node.end, children)


def to_brackets(node: Node, words: Sequence[Word]) -> str:
    def plain(start: int, end: int) -> str:
        text = "".join(" " * bool(word.gap) + word.text for word in words[start:end])
        return re.sub(r"([\[\]\\])", r"\\\1", text.strip())

    parts, end = [f"[{node.label}"], node.start
    for child in node.children:
        parts += [plain(end, child.start), to_brackets(child, words)]
        end = child.end
    return " ".join(filter(None, [*parts, plain(end, node.end), "]"]))


def to_json(node: Node, words: Sequence[Word], text: str) -> dict[str, Any]:
    """An intent with its slots. Offsets count characters, and a slot lists any intents inside it."""
    slots = []
    for slot in node.children:
        start, end = words[slot.start].start, words[slot.end - 1].end
        inner = [to_json(child, words, text) for child in slot.children]
        own = {"name": slot.label.removeprefix(SLOT), "value": text[start:end], "start": start, "end": end}
        slots.append(own | {"intents": inner} if inner else own)
    return {"intent": node.label.removeprefix(INTENT), "slots": slots}


def slots_of(tags: Iterable[str]) -> list[Node]:
    """From a tag for each word. An I- tag that continues no slot begins one."""
    slots: list[Node] = []
    for place, tag in enumerate(tags):
        if tag != "O":
            label = label_of(SLOT, tag[2:])
            if tag[0] == "I" and slots and (slots[-1].label, slots[-1].end) == (label, place):
                slots[-1].end += 1
            else:
                slots.append(Node(label, place, place + 1))
    return slots


def tags_of(tree: Node) -> list[str]:
    """A BIO tag for each word, from the outermost slots."""
    tags = ["O"] * tree.end
    for slot in tree.children:
        name = slot.label.removeprefix(SLOT)
        tags[slot.start : slot.end] = [f"B-{name}", *[f"I-{name}"] * (slot.end - slot.start - 1)]
    return tags
