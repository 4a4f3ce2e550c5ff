"""A small grammar of English and German, with agreement and two changes of word order."""

from random import Random

from unigen_data_prep.demo.base import GrammarCorpus

_NOUNS = (
    ("dog", "Hund", "masculine"),
    ("bird", "Vogel", "masculine"),
    ("man", "Mann", "masculine"),
    ("king", "König", "masculine"),
    ("teacher", "Lehrer", "masculine"),
    ("cat", "Katze", "feminine"),
    ("woman", "Frau", "feminine"),
    ("mouse", "Maus", "feminine"),
    ("goose", "Gans", "feminine"),
    ("mother", "Mutter", "feminine"),
    ("child", "Kind", "neuter"),
    ("horse", "Pferd", "neuter"),
    ("sheep", "Schaf", "neuter"),
    ("girl", "Mädchen", "neuter"),
)
_DETERMINERS = {
    "the": {"masculine": "der", "feminine": "die", "neuter": "das", "masculine object": "den"},
    "this": {"masculine": "dieser", "feminine": "diese", "neuter": "dieses", "masculine object": "diesen"},
}
_ADJECTIVES = (("small", "klein"), ("big", "groß"), ("old", "alt"), ("young", "jung"), ("good", "gut"))
# English infinitive; German infinitive and third person.
_VERBS = (
    ("see", "sehen", "sieht"),
    ("hear", "hören", "hört"),
    ("find", "finden", "findet"),
    ("call", "rufen", "ruft"),
    ("greet", "grüßen", "grüßt"),
    ("paint", "malen", "malt"),
)
_INTRANSITIVES = (("sleep", "schlafen", "schläft"), ("sing", "singen", "singt"), ("run", "laufen", "läuft"))
_MODALS = (("can", "kann"), ("must", "muss"), ("will", "wird"))
_ADVERBS = (("today", "heute"), ("now", "jetzt"), ("sometimes", "manchmal"), ("perhaps", "vielleicht"))


class DemoTranslation(GrammarCorpus):
    """Synthetic: English to German sentences from a small grammar."""

    task = "mt"

    def draw(self, random: Random) -> tuple[str, str]:
        transitive = random.random() < 0.8
        subject, subject_de = _noun_phrase(random, is_object=False)
        patient, patient_de = _noun_phrase(random, is_object=True) if transitive else ("", "")
        verb, infinitive_de, finite_de = random.choice(_VERBS if transitive else _INTRANSITIVES)
        if random.random() < 0.35:  # after a modal, German puts the verb last
            modal, finite_de = random.choice(_MODALS)
            english, rest_de = f"{subject} {modal} {verb} {patient}", f"{patient_de} {infinitive_de}"
        else:
            english, rest_de = f"{subject} {verb}s {patient}", patient_de
        if random.random() < 0.35:  # the finite verb stays second, so it passes the subject
            adverb, adverb_de = random.choice(_ADVERBS)
            english, german = f"{adverb} {english}", f"{adverb_de} {finite_de} {subject_de} {rest_de}"
        else:
            german = f"{subject_de} {finite_de} {rest_de}"
        return " ".join(english.split()), " ".join(german.split())


def _noun_phrase(random: Random, *, is_object: bool) -> tuple[str, str]:
    noun, noun_de, gender = random.choice(_NOUNS)
    form = "masculine object" if is_object and gender == "masculine" else gender
    determiner = random.choice(list(_DETERMINERS))
    determiner_de = _DETERMINERS[determiner][form]
    if random.random() < 0.6:
        return f"{determiner} {noun}", f"{determiner_de} {noun_de}"
    adjective, stem = random.choice(_ADJECTIVES)
    ending = "en" if form == "masculine object" else "e"
    return f"{determiner} {adjective} {noun}", f"{determiner_de} {stem}{ending} {noun_de}"
