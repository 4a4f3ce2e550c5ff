"""Whether a run's options about its data and teachers suit its task."""

from collections.abc import Sequence

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.config import Options, without
from unigen.console import note
from unigen.data.splits import DataConfig, data_config
from unigen.decoder_choice import choose_decoder
from unigen.errors import UserError
from unigen.hub import locate
from unigen.model import Model, head_class
from unigen.streams import Example
from unigen.task import Task
from unigen.training.config import RECIPE, RunConfig


def check_options(config: RunConfig, data: DataConfig, task: Task) -> None:
    teacher, backward = config.teachers, config.backward_teacher
    for name, given, needed, present in (
        ("teacher_decoder", config.teacher_decoder, "teacher", teacher or backward),
        (
            "task.prefix",
            config.task.get("prefix"),
            "teacher",
            teacher or config.task.get("vocabulary") == "pruned",
        ),
        ("recombined", config.recombined, "teacher", teacher),
        ("extra_sources", config.extra_sources, "teacher", teacher),
        ("extra_targets", config.extra_targets, "backward_teacher", backward),
        ("reverse_distillation", not config.reverse_distillation, "backward_teacher", backward),
    ):
        if given and not present:
            raise UserError(f"{name}= applies only with a {needed}=")
    if not task.inputs and (teacher or backward):
        raise UserError("this task has no input for a teacher to label; to go on from a run, use init=")
    if backward and not (config.reverse_distillation or config.extra_targets):
        raise UserError("with reverse_distillation=false, backward_teacher= needs extra_targets=FILE")
    if data.denoise is not None and (teacher or backward):
        raise UserError("data.denoise makes its own pairs, so no teacher applies; give pairs as data.train=")
    if "name" in config.teacher_decoder:
        plugins.configure("decoder", config.teacher_decoder, "teacher_decoder.")

    kinds, one_input = task.kinds(), task.inputs == ("source",)
    reads_text = one_input and kinds["source"] == "tokens" and task.plain_source
    text_pairs = kinds == {"source": "tokens", "target": "tokens"}
    one_target = kinds.keys() - {*task.inputs} == {"target"}
    plain = "plain text, with no language tag or context"
    for name, asked, need, met in (
        ("recombined=", config.recombined, f"whose one input is {plain}", reads_text),
        ("train.join", config.train.join, "with no language tag or context", task.plain_source),
        ("extra_sources=", config.extra_sources, "with one input", one_input),
        ("backward_teacher=", backward, f"whose two sides are {plain}", text_pairs and reads_text),
        ("data.denoise", data.denoise is not None, f"whose two sides are {plain}", text_pairs and reads_text),
        ("data.backward", data.backward, "whose two sides are text", text_pairs),
        ("more than one teacher", len(teacher) > 1, "that writes one stream", one_target),
        (
            "data.reference_*",
            data.reference_columns or data.reference_files,
            "that writes one stream",
            one_target,
        ),
    ):
        if asked and not met:
            raise UserError(f"{name} needs a task {need}")


def check_pairs(model: Model.Config, task: Task, examples: Sequence[Example]) -> None:
    needs = any(head_class(name, own).needs_pairs for name, own in model.heads.items())
    if needs and not task.has_pairs(examples):
        raise UserError(f"the model {model.name!r} needs pairs; use model=nast, or a run of it as teacher=")
    if not needs and task.has_pairs(examples):
        note(f"{model.name} reads only the targets of these pairs; model=style_cmlm learns from both sides.")


def check_teachers(config: RunConfig, task: Task) -> None:
    """Open each teacher that exists already, so that none fails after another has labelled."""
    for role, reference in config.helpers.items():
        if role == "init" or reference.startswith(RECIPE):
            continue
        teacher, is_backward = Checkpoint(locate(reference)), role == "backward_teacher"
        _ = teacher.findings  # there are weights
        choose_decoder(teacher, config.teacher_decoder)
        reason = task.unfit_teacher(teacher.task)
        theirs, ours = teacher.options["data"], config.data
        if _origin(theirs) == _origin(ours):
            opposite = data_config(theirs).backward != data_config(ours).backward
            if opposite != is_backward:
                reason = f"it learnt this data in the {'opposite' if opposite else 'same'} direction"
        if reason:
            raise UserError(f"{reference} cannot be the {role.replace('_', ' ')}: {reason}")


def _origin(data: Options) -> Options:
    return without(data, "backward", "valid", "test")
