"""The options that a run takes over from its `init=`, or else from its teacher."""

import math
from dataclasses import dataclass, fields

from unigen.config import Count, Options, build, merge, without
from unigen.data.splits import inherited_reading, redirected
from unigen.errors import UserError
from unigen.model import head_class

FITTED = ("ratio", "extra", "spare")
"""Sizes that a head fits to the data, where their default is None."""
STUDENT_WIDTH = 256  # at a teacher's 512, the output layer and Muon take over half of a step


@dataclass(frozen=True, kw_only=True, slots=True)
class _Encoder:
    """The backbone's options that are checked here, since the model is built only after the labelling."""

    layers: Count | None = None
    width: Count | None = None


def inherit(start: Options, user: Options) -> tuple[Options, Options]:
    """What holds of `start`'s options; and the user's, with the choices that follow from it."""
    vocabulary = start["task"].get("vocabulary")
    if vocabulary == "transformers":
        start, user = _for_student(start, user)
    elif vocabulary == "pruned":
        _student_width(start["model"], user, is_new=False)
    inherited = {key: start[key] for key in ("task", "model", "decoder")}
    if not (user.get("init") or user.get("model", {}).get("name")):  # a student need not be of the same kind
        inherited = {"task": inherited["task"], "model": without(inherited["model"], "name", "heads")}
    if vocabulary == "borrowed" and start["model"].get("backbone", {}).get("name") == "bert":
        user = merge(user, {"task": {"vocabulary": "borrowed"}})  # the encoder's pieces hold for any task
    if is_bare := not start["model"]["heads"]:  # a bare encoder knows no task or method
        inherited = {"task": {}, "model": without(start["model"], "name", "heads")}
    size, asked = inherited["task"].get("vocabulary_size"), user.get("task", {})
    changed = size is not None and str(asked.get("vocabulary_size", size)) != str(size)
    if changed and not relearns_vocabulary(inherited["task"], asked):
        raise UserError("task.vocabulary_size cannot apply: the vocabulary comes with init= or teacher=")
    data, fine_tuning = user.get("data", {}), False
    if not is_bare and not ({"name", "train"} & data.keys()):
        inherited["data"] = redirected(start["data"], data)
    elif start["data"].get("denoise") is not None:
        fine_tuning = data.get("denoise") is None  # sizes fitted to noised text do not suit real pairs
    elif not is_bare and "train" in data and not ({"columns", "directions", "denoise"} & data.keys()):
        user = user | {"data": inherited_reading(start["data"], data["train"]) | data}
    if heads := inherited["model"].get("heads"):
        heads = {
            name: _unfitted(name, head) if fine_tuning or _changes_kind(user, name, head) else head
            for name, head in heads.items()
        }
        inherited["model"] = inherited["model"] | {"heads": heads}
    if "directions" in user.get("data", {}):  # they say anew which languages the model writes
        inherited["task"] = without(inherited["task"], "languages", "language")
    return inherited, user


def _asked_encoder(user: Options, **defaults: int) -> _Encoder:
    asked = user.get("model", {}).get("backbone", {})
    if isinstance(asked, dict):
        asked = defaults | {key: asked[key] for key in ("layers", "width") if key in asked}
    return build(_Encoder, asked, "model.backbone.")


def _student_width(model: Options, user: Options, *, is_new: bool) -> int:
    """A new student may narrow its teacher's `model`. A trained one, whose own that is, keeps its width."""
    own: int = model["width"]
    width = _asked_encoder(user, width=min(STUDENT_WIDTH, own) if is_new else own).width or own
    if width != own and not is_new:
        raise UserError(f"model.backbone.width={width} cannot apply: this model has width {own}")
    if width > own:
        raise UserError(f"model.backbone.width={width} can only narrow the encoder's {own}")
    if str(other := user.get("model", {}).get("width", width)) != str(width):  # as a recipe may have
        raise UserError(f"model.width={other} cannot apply: this student has model.backbone.width={width}")
    return width


def _for_student(start: Options, user: Options) -> tuple[Options, Options]:
    """A generative model from transformers lends its encoder, if it has one, and the pieces in use."""
    model, hears = start["model"], start["task"]["name"] == "asr"
    if not {"name", "train"} & user.get("data", {}).keys():
        raise UserError("a model from transformers brings no data; give your inputs as data.train=FILE")
    settings = model["backbone"].get("settings", {})
    most = settings.get("num_layers") or settings.get("encoder_layers") or 0
    if (layers := _asked_encoder(user).layers or 0) > most:
        raise UserError(f"model.backbone.layers={layers}, but the encoder has {most}")
    own = {"vocabulary": "pruned" if model["backbone"] else "learnt"}
    lent = {"heads": model["heads"]}
    if model["backbone"]:
        lent = merge(model, {"backbone": {"pads": False}} if hears else {})
        if (width := _student_width(model, user, is_new=True)) != model["width"]:
            sizes = {"width": width, "attention_heads": math.gcd(width, 4), "feed_forward": 2 * width}
            lent = merge(lent, sizes, {"backbone": {"width": width}})
    chosen = {"model": {"name": "ctc" if hears else "glat_ctc"}, "task": own}
    return start | {"task": start["task"] | own, "model": lent, "data": {}}, merge(chosen, user)


def relearns_vocabulary(start: Options, task: Options) -> bool:
    """Whether a run gives up the borrowed vocabulary of the one that it begins from."""
    return start.get("vocabulary") in ("borrowed", "transformers") and task.get("vocabulary") == "learnt"


def _unfitted(name: str, head: Options) -> Options:
    defaults = {own.name: own.default for own in fields(head_class(name, head).Config)}
    return without(head, "intercept", *(key for key in FITTED if defaults.get(key) is None))


def _changes_kind(user: Options, name: str, head: Options) -> bool:
    heads = user.get("model", {}).get("heads")
    asked = heads.get(name) if isinstance(heads, dict) else None
    return isinstance(asked, dict) and "kind" in asked and asked["kind"] != head.get("kind")
