"""Small synthetic corpora, so that every task trains with no download.

A score on them shows that the machinery works, and says nothing about real data.
"""

from unigen_data_prep.demo.pairs import DemoPairs
from unigen_data_prep.demo.speech import DemoSpeech
from unigen_data_prep.demo.speech_translation import DemoSpeechTranslation
from unigen_data_prep.demo.translation import DemoTranslation

__all__ = ["DemoPairs", "DemoSpeech", "DemoSpeechTranslation", "DemoTranslation"]
