"""What a request may ask for besides its input: terms, a draft, a template, a length, attributes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from unigen import plugins
from unigen.codecs.constraints import CONTROLS, Controls
from unigen.config import field_names, read_yaml, without
from unigen.decoder import Decoder
from unigen.derived.attributes import labels_in
from unigen.errors import UserError, unknown_name
from unigen.streams import Example
from unigen.task import Task
from unigen.text.budget import BUDGET, Budget

NAMES = tuple(field_names(Controls))
LIMITS = ("max_words", "max_chars")


def example_of(item: Any, task: Task) -> Example:
    """The example for one input. A mapping may hold controls beside the input, which it calls "source".

    A key that names one of the task's own inputs or columns is no control.
    """
    if not isinstance(item, Mapping):
        return task.request(item)
    if limits := {key: item[key] for key in LIMITS if key in item}:
        example, budget = example_of(without(item, *limits), task), budget_of(**limits)
        if budget:
            require_budgets(task)
        return {**example, BUDGET: budget} if budget else example
    given = {key: item[key] for key in NAMES if key in item and key not in (*task.inputs, *task.columns)}
    rest = without(item, *given)
    example = task.request(rest["source"] if rest.keys() == {"source"} else rest)
    if example.get("source") is rest:  # the task has no meaning of its own for a mapping
        if "source" in rest:
            raise unknown_name("key", str(next(key for key in rest if key != "source")), NAMES + LIMITS)
        if given:
            raise UserError(f"an input with {' or '.join(given)} needs the key 'source'")
    controls = controls_of(**given)
    if (own := example.get(CONTROLS)) and controls.template:
        raise UserError("this task's input is its template, so template= cannot apply too")
    return {**example, CONTROLS: combined(controls, own or Controls())} if asked(controls) else example


def with_shared(item: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    """An input with a call's controls. Its own win unless they are None, and its terms add to the others."""
    own = dict(item) if isinstance(item, Mapping) else {"source": item}
    merged = {**own, **{key: value for key, value in shared.items() if own.get(key) is None}}
    if "terms" in own and "terms" in shared:
        merged["terms"] = checked_terms(own["terms"]) + checked_terms(shared["terms"])
    return merged


def controls_of(
    terms: Any = None, draft: Any = None, template: Any = None, length: Any = None, attribute: Any = None
) -> Controls:
    """From values as a user gives them. A blank one is none."""
    texts = [
        _text("" if own is None else own, what)
        for own, what in ((draft, "a draft"), (template, "a template"))
    ]
    draft, template = (text if text.strip() else "" for text in texts)
    return Controls(checked_terms(terms), draft, template, _count("length", length), labels_in(attribute))


def combined(own: Controls, shared: Controls) -> Controls:
    """An input's own controls win, and its terms add to the shared ones."""
    chosen = replace(shared, **{name: getattr(own, name) for name in asked(own)})
    return replace(chosen, terms=checked_terms(own.terms + shared.terms))


def _count(name: str, value: Any) -> int | None:
    """A table's empty cell is none."""
    text = "" if value is None else str(value).strip()
    if text and not (text.isdecimal() and len(text) < 10 and int(text)):
        raise UserError(f"{name} must be a whole number above 0, not {value!r:.60}")
    return int(text) if text else None


def budget_of(max_words: Any = None, max_chars: Any = None) -> Budget | None:
    words, characters = _count("max_words", max_words), _count("max_chars", max_chars)
    return Budget(words, characters) if words or characters else None


def require_budgets(task: Task, names: str = "max_words= and max_chars=") -> None:
    if not task.takes_budget:
        raise UserError(f"{names} do not apply to this task, whose outputs must stay whole")


def checked_terms(terms: Any) -> tuple[str, ...]:
    """Each term once, trimmed. A string is one term."""
    if terms is None or terms == "":
        return ()
    if isinstance(terms, str):
        terms = [terms]
    if not isinstance(terms, Iterable) or isinstance(terms, Mapping | bytes):
        raise UserError(f"terms must be a list of words or phrases, not {terms!r:.60}")
    phrases = [_text(term, "a term").strip() for term in terms]
    if not all(phrases):
        raise UserError("a term is blank")
    return tuple(dict.fromkeys(phrases))


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise UserError(f"{what} must be text, not {value!r:.60}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{what} holds {value[error.start]!a}, which is half a character") from None
    return value


def asked(controls: Controls) -> list[str]:
    return [name for name in NAMES if getattr(controls, name)]


def require(decoder: Decoder, names: Iterable[str]) -> None:
    """Refuse a control that the decoder would ignore."""
    for name in names:
        if name not in decoder.honours:
            able = ", ".join(_models_honouring(name))
            raise UserError(f"this model's decoder cannot honour {name}=; these models can: {able}")


@cache  # it reads every preset, which a server must not do for each refusal
def _models_honouring(control: str) -> list[str]:
    decoders = {
        model: read_yaml(path).get("decoder", {}).get("name")
        for model, path in plugins.presets("model").items()
    }
    return sorted(
        model for model, name in decoders.items() if name and control in plugins.find("decoder", name).honours
    )
