"""Small grammars for the text tasks."""

from random import Random
from typing import Any

from unigen_data_prep.demo.base import GrammarCorpus

_PEOPLE = ("teacher", "doctor", "farmer", "driver", "singer", "painter", "student", "neighbour")
_THINGS = ("book", "letter", "window", "basket", "ticket", "bottle", "picture", "table", "garden", "engine")
_VERBS = ("open", "clean", "paint", "need", "want", "like", "check", "fill")
_ADJECTIVES = ("young", "tired", "famous", "quiet", "clever")
_PLACES = ("Paris", "Lima", "Oslo", "Cairo", "Delhi", "New York", "San Juan")
_DAYS = ("Monday", "Tuesday", "Friday", "Sunday")
_NAMES = ("Anna", "Otto", "Emma", "Bill", "Tess", "Aaron")
_FOODS = ("soup", "pizza", "bread", "salad", "coffee", "pasta", "cake", "curry")
_OPINIONS = (("awful", "great"), ("stale", "fresh"), ("bland", "tasty"))
_MANNERS = (("rude", "kind"), ("slow", "quick"))


class DemoSummaries(GrammarCorpus):
    """Synthetic: a news sentence without its asides."""

    task = "summarization"

    def draw(self, random: Random) -> tuple[str, str]:
        pick = random.choice
        person, deed = pick(_PEOPLE), f"{pick(_VERBS)}ed the {pick(_THINGS)}"
        opening = pick(("The", f"On {pick(_DAYS)}, the", f"According to {pick(_NAMES)}, the"))
        aside = pick(("", f", who lives in {pick(_PLACES)},"))
        ending = pick((" last week", f" in {pick(_PLACES)}", ", police said"))
        return f"{opening} {pick(_ADJECTIVES)} {person}{aside} {deed}{ending}.", f"The {person} {deed}."


class DemoCorrections(GrammarCorpus):
    """Synthetic: sentences with up to two errors of agreement, articles, case or spelling."""

    task = "gec"

    def draw(self, random: Random) -> tuple[str, str]:
        pick, plural = random.choice, random.random() < 0.5
        verb, thing, day = pick(_VERBS), pick(_THINGS), pick(_DAYS)
        right = [
            "The",
            pick(_PEOPLE) + "s" * plural,
            verb + "s" * (not plural),
            "the",
            thing,
            "on",
            f"{day}.",
        ]
        wrong = {
            0: "the",
            2: verb + "s" * plural,
            3: "",
            4: thing[:2] + thing[3:],
            5: "in",
            6: f"{day.lower()}.",
        }
        spoilt = {place: wrong[place] for place in random.sample(sorted(wrong), random.randint(0, 2))}
        return " ".join(
            filter(None, (spoilt.get(place, word) for place, word in enumerate(right)))
        ), " ".join(right)


class DemoStyles(GrammarCorpus):
    """Synthetic: negative and positive reviews, in pairs."""

    task = "style_transfer"
    names = ("source", "target", "style")

    def draw(self, random: Random) -> tuple[str, str, str]:
        pick, side = random.choice, random.randrange(2)
        frame = pick(
            ("The {0} was {1} on {2}, and {3} was {4}.", "{3} was {4} and the {0} is {1} every {2}.")
        )
        food, opinion, day, name, manner = map(pick, (_FOODS, _OPINIONS, _DAYS, _NAMES, _MANNERS))
        frame = pick(("", "Well: ", "In short: ")) + frame
        source, target = (
            frame.format(food, opinion[own], day, name, manner[own]) for own in (1 - side, side)
        )
        return source, target, ("negative", "positive")[side]


class DemoDialogue(GrammarCorpus):
    """Synthetic: an order, whose confirmation needs three turns."""

    task = "dialogue"

    def draw(self, random: Random) -> tuple[str, str]:
        pick = random.choice
        name, food, day, place = map(pick, (_NAMES, _FOODS, _DAYS, _PLACES))
        turns = (
            f"{pick(('Hello', 'Hi'))}, this is {name} in {place}.",
            pick(("What would you like?", "How can I help?")),
        )
        if random.random() < 0.5:
            return "\n".join(
                [*turns, f"Some {food} on {day}, please."]
            ), f"Your {food} will come on {day}, {name}."
        return "\n".join([*turns, f"Is there {food} on {day}?"]), f"Sorry {name}, we have no {food}."


class DemoRequests(GrammarCorpus):
    """Synthetic: requests to an assistant, with flat slots."""

    task = "semantic_parsing"

    def draw(self, random: Random) -> tuple[str, str]:
        pick = random.choice
        values = {"place": _PLACES, "origin": _PLACES, "day": _DAYS, "name": _NAMES, "food": _FOODS}
        slots = {name: pick(choices) for name, choices in values.items()}
        intent, frame = pick(
            (
                ("weather", "will it rain in {place} on {day}"),
                ("travel", "book a train from {origin} to {place} on {day}"),
                ("travel", "get {name} to {place} from {origin}"),
                ("order", "order {food} for {name} on {day}"),
                ("order", "send {food} to {name} in {place}"),
            )
        )
        frame = pick(("", "please ", "hey ", "now ", "so ")) + frame + pick(("", " thanks"))
        tree = frame.format_map({name: f"[SL:{name} {value} ]" for name, value in slots.items()})
        return frame.format_map(slots), f"[IN:{intent} {tree} ]"


class DemoQuestions(GrammarCorpus):
    """Synthetic: a sentence, and a question of who, where or when."""

    task = "qa"
    names = ("source", "question", "answer")

    def draw(self, random: Random) -> tuple[str, str, str]:
        name, thing, place, day = map(random.choice, (_NAMES, _THINGS, _PLACES, _DAYS))
        asked = {
            name: f"Who bought the {thing}?",
            place: f"Where did {name} buy it?",
            day: f"When did {name} buy it?",
        }
        answer = random.choice(list(asked))
        return f"{name} bought a {thing} in {place} on {day}.", asked[answer], answer


class DemoReviews(GrammarCorpus):
    """Synthetic: short and long reviews of one mind, labelled with their food and sentiment."""

    task = "text_diffusion"

    def draw(self, random: Random) -> tuple[str, str, int]:
        pick, side, food = random.choice, random.randrange(2), random.choice(_FOODS)
        text = f"The {food} in {pick(_PLACES)} was {pick(_OPINIONS)[side]} on {pick(_DAYS)}"
        if random.random() < 0.4:
            text += f", and {pick(_NAMES)} was {pick(_MANNERS)[side]} to the {pick(_PEOPLE)}"
        return f"{text}.", food, side

    def fields(self, drawn: Any) -> dict[str, Any]:
        text, food, side = drawn
        return {"target": text, "attributes": {"food": food, "sentiment": ("negative", "positive")[side]}}
