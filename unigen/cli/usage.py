"""The commands and their help, as plain text so that `--help` imports nothing."""

from typing import NamedTuple


class Command(NamedTuple):
    entry: str  # module:function in this package
    summary: str
    usage: str


_DECODING = """
  engine=auto|torch|onnx  precision=auto|fp32|int8|bf16  device=cpu|cuda  threads=N  batch_size=N
  decoder=NAME  decoder.OPTION=VALUE     see `unigen list decoders`"""

COMMANDS = {
    "train": Command(
        "train:train",
        "train a model",
        """unigen train task=asr model=mask_ctc                 on the task's demo corpus
unigen train task=mt data.train=train.tsv [data.valid=dev.tsv] [data.columns=[en,de]]
unigen train task=mt data.train=[train.en,train.de]  line-aligned files
unigen train data=an4 data.root=DIR                  a known corpus, in DIR/an4
unigen train recipe=NAME data.root=DIR               a measured run

  out=DIR  train.max_minutes=N  train.max_steps=N  seed=N  init=CHECKPOINT  resume=true
  device=auto|cpu|cuda  threads=N  config=FILE.yaml
  dry_run=true                           print every option with its value, and stop""",
    ),
    "generate": Command(
        "generate:generate",
        "write one output for each input line",
        """unigen generate checkpoint=DIR input=FILE|FOLDER|- [output=FILE] [format=text|jsonl]

For speech an input line is a recording's path; input= may also be a recording or a folder of them.

  trace=true                             show the canvas after each pass
  overwrite=true                         replace an existing output file"""
        + _DECODING,
    ),
    "evaluate": Command(
        "evaluate:evaluate",
        "score a checkpoint on a test set",
        """unigen evaluate checkpoint=DIR [data=NAME data.root=DIR | data.test=FILE] [format=text|json]

Without data options it uses the data that the checkpoint was trained with.

  split=test|valid"""
        + _DECODING,
    ),
    "score": Command(
        "evaluate:score",
        "score anyone's output against references",
        "unigen score task=NAME hyp=FILE ref=FILE|[A,B] [source=FILE] [format=text|json]",
    ),
    "bench": Command(
        "bench:bench",
        "measure latency (p50, p95, p99) and throughput",
        "unigen bench checkpoint=DIR|[A,B] input=FILE [format=text|json]\n" + _DECODING,
    ),
    "distill": Command(
        "train:distill",
        "train a parallel student on a teacher's outputs, and compare them",
        """unigen distill teacher=DIR [model=NAME] [data...=] [out=DIR]

The data defaults to the teacher's. Takes the options of `unigen train`, and:

  teacher_decoder=NAME  teacher_decoder.OPTION=VALUE     how the teacher labels
  recombined=N                           also label N spliced sentences for each training row""",
    ),
    "export": Command(
        "export:export",
        "copy a checkpoint for deployment, with its engine built",
        "unigen export checkpoint=DIR out=DIR [precision=int8|fp32] [decoder=NAME] [decoder.OPTION=VALUE]",
    ),
    "list": Command(
        "listing:list_choices",
        "show what is installed",
        "unigen list tasks|models|heads|decoders|losses|data|recipes [task=NAME] [format=text|json]",
    ),
    "new": Command(
        "new:new",
        "start a package with a task of your own",
        "unigen new task NAME [out=DIR]",
    ),
}


def overview() -> str:
    commands = "".join(f"  {name:<10}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        "unigen: models that write a whole output in one or a few parallel passes\n\n"
        f"usage: unigen COMMAND key=value ...\n\n{commands}\n"
        "`unigen COMMAND --help` shows a command's options. Try: unigen train task=asr model=mask_ctc"
    )
