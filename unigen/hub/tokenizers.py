"""A generative model's tokenizer and chat template as our codecs, which need no transformers."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, processors

from unigen.codecs.hub_text import Form, HubText
from unigen.errors import UserError

MARK = "\N{OBJECT REPLACEMENT CHARACTER}"


def _template(name: str, tokenizer: Any, form: Form) -> Form:
    """What the chat template puts around one message of the user's."""

    def rendered(text: str) -> str:
        chat = [{"role": "user", "content": text}]
        return str(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))

    if rendered(MARK).count(MARK) != 1:
        raise UserError(f"the chat template of hf:{name} does not quote the message once")
    before, after = rendered(MARK).split(MARK)
    return form._replace(
        before=before, after=after, is_chat=True, trims=rendered(f" {MARK} ") == rendered(MARK)
    )


def _marian(tokenizer: Any, vocabulary: dict[str, int]) -> str:
    """It only numbers the pieces that SentencePiece has cut."""
    numbering = Tokenizer(models.WordLevel(vocabulary, tokenizer.unk_token))
    numbering.add_special_tokens(tokenizer.all_special_tokens)
    end = tokenizer.eos_token, tokenizer.eos_token_id
    numbering.post_processor = processors.TemplateProcessing(f"$A {end[0]}", special_tokens=[end])
    numbering.decoder = decoders.Metaspace()
    return str(numbering.to_str())


def adopt(codec: HubText, name: str, tokenizer: Any, form: Form) -> None:
    form = form._replace(
        tidies=tokenizer.decode(tokenizer.encode("a ?", add_special_tokens=False)).endswith("a?")
    )
    if hasattr(tokenizer, "spm_files"):
        own = tokenizer.target_encoder if form.is_output and tokenizer.separate_vocabs else tokenizer.encoder
        codec.adopt(_marian(tokenizer, own), form, Path(tokenizer.spm_files[form.is_output]).read_bytes())
    elif not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"hf:{name} has a {type(tokenizer).__name__}, which unigen does not run")
    else:
        is_chat = tokenizer.chat_template and not form.is_output
        codec.adopt(
            tokenizer.backend_tokenizer.to_str(), _template(name, tokenizer, form) if is_chat else form
        )
