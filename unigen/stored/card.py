"""The model card, in the form that the Hugging Face hub reads."""

from collections.abc import Mapping

from unigen.config import Options, to_yaml
from unigen.console import show
from unigen.stored.outside import PUBLIC

PIPELINES = {
    "asr": "automatic-speech-recognition",
    "captioning": "image-to-text",
    "mt": "translation",
    "qa": "question-answering",
    "speech_translation": "automatic-speech-recognition",
    "summarization": "summarization",
    "tts": "text-to-speech",
}


def with_metadata(text: str, options: Options) -> str:
    """Put the hub's header on a card that has none. The licence is for the owner to add."""
    if text.startswith("---"):
        return text
    task, start = options["task"]["name"], str(options.get("init"))
    header = {
        "library_name": "unigen",
        "pipeline_tag": PIPELINES.get(task, "text-generation"),
        "tags": ["unigen", task, *filter(None, [options["model"].get("name")])],
    }
    if start.startswith("hf:") and PUBLIC.fullmatch(start):
        header["base_model"] = start.removeprefix("hf:").partition("@")[0]
    return f"---\n{to_yaml(header)}---\n\n{text}"


def describe(options: Options, weights: str, scores: Mapping[str, object]) -> str:
    rows = "".join(f"| {name} | `{show(value).replace('|', r'\|')}` |\n" for name, value in scores.items())
    return (
        f"# {options['model']['name']} for {options['task']['name']}\n\n"
        f"A unigen checkpoint of {weights}. `config.yaml` has its settings. "
        "Its vocabularies and any `assets/` hold words of the training data.\n\n"
        "    unigen generate checkpoint=THIS_FOLDER input=FILE\n\n"
        "From the hub, give its name as `checkpoint=hf:OWNER/NAME`.\n"
        + (rows and f"\n| On the validation set | |\n|---|---|\n{rows}")
    )
