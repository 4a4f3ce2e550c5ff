"""Dictated reminders and their written form.

Doubled letters ("Anna") and repeated words ("7 7") are here because CTC loses them when it is wrong.
"""

from random import Random

from unigen_data_prep.demo.base import GrammarCorpus

_NAMES = ("anna", "emma", "otto", "bill", "holly", "matt", "aaron", "tess")
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_MONTHS = ("march", "april", "may", "june", "july", "august")
_DAY_PARTS = (("in the morning", "am"), ("in the evening", "pm"))


class DemoPairs(GrammarCorpus):
    """Synthetic: spoken dates, times and numbers to their written form."""

    task = "seq2seq"

    def draw(self, random: Random) -> tuple[str, str]:
        verbs, preposition, detail = random.choice(
            (
                (("call", "text"), "on", _number),
                (("meet", "see", "visit"), "on", _date),
                (("meet", "see", "call"), "at", _time),
            )
        )
        verb, name = random.choice(verbs), random.choice(_NAMES)
        spoken, written = detail(random)
        return (
            f"{verb} {name} {preposition} {spoken}",
            f"{verb.title()} {name.title()} {preposition} {written}",
        )


def _number(random: Random) -> tuple[str, str]:
    spoken, written = [], []
    # Distinct digits, so that every repeat in the target comes from "double".
    for digit in random.sample(range(10), random.randint(2, 3)):
        double = random.random() < 0.2
        spoken.append(f"double {_DIGITS[digit]}" if double else _DIGITS[digit])
        written.append(f"{digit} {digit}" if double else str(digit))
    return " ".join(spoken), " ".join(written)


def _date(random: Random) -> tuple[str, str]:
    day, month = random.randint(1, len(_ORDINALS)), random.choice(_MONTHS)
    return f"the {_ORDINALS[day - 1]} of {month}", f"{month.title()} {day}"


def _time(random: Random) -> tuple[str, str]:
    hour, (spoken, written) = random.randint(5, 9), random.choice(_DAY_PARTS)
    if random.random() < 0.5:
        return f"half past {_DIGITS[hour]} {spoken}", f"{hour}:30 {written}"
    return f"{_DIGITS[hour]} {spoken}", f"{hour} {written}"
