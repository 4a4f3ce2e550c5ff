"""The commands and their help, as plain text so that `--help` imports nothing."""

from typing import NamedTuple


class Command(NamedTuple):
    entry: str  # module:function in this package
    summary: str
    usage: str


_DECODING = """
  engine=auto|torch|onnx|graphs|compiled  precision=auto|fp32|int8|bf16
  device=cpu|cuda  threads=N  batch_size=N
  decoder=NAME  decoder.OPTION=VALUE     see `unigen list decoders`
  rerank=CHECKPOINT  rerank_weight=W     let a left-to-right model choose among the candidates"""

COMMANDS = {
    "train": Command(
        "train:train",
        "train a model",
        """unigen train task=asr model=mask_ctc                 on the task's demo corpus
unigen train task=mt data.train=train.tsv [data.valid=dev.tsv] [data.columns=[en,de]]
unigen train task=mt data.train=[train.en,train.de]  line-aligned files
unigen train task=asr data.train=data/train          a Kaldi-style folder
unigen train data=an4 data.root=DIR                  a known corpus, in DIR/an4
unigen train recipe=NAME data.root=DIR               a measured run

  out=DIR  train.max_minutes=N  train.max_steps=N  seed=N  init=CHECKPOINT|hf:NAME  resume=true
  device=auto|cpu|cuda  threads=N  config=FILE.yaml
  loss=NAME|[A,B]  loss.NAME.OPTION=VALUE   see `unigen list losses`
  data.backward=true                     exchange source and target
  data.denoise=0.3                       pretrain on plain text
  data.directions=[en-de,en-fr]          one model for several directions
  task.context=N                         also read the N sentences before
  dry_run=true                           print every option with its value, and stop""",
    ),
    "check": Command(
        "check:check",
        "find what is wrong with your data, before training",
        """unigen check task=NAME data.train=FILE [data.valid=FILE] [data.test=FILE] [format=text|json]

Takes the options of `unigen train`. It shows the lengths, and the rows that are unreadable, blank, too long,
repeated, in two splits, or that the model cannot align. The exit status is 1 if there are any.""",
    ),
    "generate": Command(
        "generate:generate",
        "write one output for each input line",
        """unigen generate checkpoint=DIR|hf:NAME input=FILE|FOLDER|- [output=PATH]
                [format=text|jsonl|srt|vtt]
unigen generate checkpoint=DIR samples=N             text_diffusion needs no input

For speech and pictures an input line is a path; input= may also be the file, or a folder of them.
For text, each .txt or .md file of a folder is one input.
Subtitles for several recordings, and synthesised speech, go to output=FOLDER.

  column=NAME                            the header of the inputs, in a table
  timestamps=true                        with format=jsonl, each spoken word's time and confidence
  terms=[A,B]                            words that an editing or masked model must write, or CTC favours
  draft=FILE                             a line to start from for each input (editing models)
  template='The _ is _.'  length=N       gaps to fill, and an exact number of words (masked, diffusion)
  attribute=FIELD:VALUE                  steer a text_diffusion model towards a label of its data
  task.language=CODE                     for a model that writes several
  max_words=N  max_chars=N               a limit on each output's length
  style=NAME                             the style to write, for style transfer
  samples=N  seed=N                      draw outputs at random, with temperature=T and top_p=P
  trace=true                             show the canvas after each pass
  overwrite=true                         replace an existing output file"""
        + _DECODING,
    ),
    "evaluate": Command(
        "evaluate:evaluate",
        "score a checkpoint on a test set",
        """unigen evaluate checkpoint=DIR [data=NAME data.root=DIR | data.test=FILE] [format=text|json]

Without data options it uses the data that the checkpoint was trained with.

  split=test|valid  metrics=[A,B]  tokenised_bleu=wmt14|iwslt14|LANGUAGE"""
        + _DECODING,
    ),
    "score": Command(
        "evaluate:score",
        "score anyone's output against references",
        """unigen score task=NAME hyp=FILE|[A,B] ref=FILE|[A,B] [source=FILE] [format=text|json]

Several hyp files are tested against the first, by paired bootstrap.

  resamples=N  seed=N  metrics=[A,B]
  hyp_column=NAME  ref_column=NAME|[A,B]  source_column=NAME     headers, in tables
  tokenised_bleu=wmt14|iwslt14|LANGUAGE  also give the papers' BLEU""",
    ),
    "bench": Command(
        "bench:bench",
        "compare the speed and quality of checkpoints and settings",
        """unigen bench checkpoint=DIR|[A,B] input=FILE [ref=FILE] [format=text|json]
unigen bench checkpoint=DIR|[A,B] data.test=FILE 'decoder.iterations=[1,4,10]' out=DIR

A list is tried in turn for decoder, its options, batch_size, engine and precision.

  out=DIR  metric=NAME                   write the table, and a plot of quality against latency"""
        + _DECODING,
    ),
    "distill": Command(
        "train:distill",
        "train a parallel student on a teacher's outputs, and compare them",
        """unigen distill teacher=DIR [model=NAME] [data...=] [out=DIR]

The data defaults to the teacher's. Takes the options of `unigen train`, and:

  teacher_decoder=NAME  teacher_decoder.OPTION=VALUE     how the teacher labels
  recombined=N                           also label N spliced sentences for each training row
  extra_sources=FILE                     also label these inputs
  teacher=[A,B]  loss=ddrs               learn from several teachers
  backward_teacher=DIR  extra_targets=FILE               reverse distillation and back-translation""",
    ),
    "accelerate": Command(
        "accelerate:accelerate",
        "make a left-to-right model faster, with the same outputs",
        """unigen accelerate checkpoint=DIR|hf:NAME input=FILE out=DIR [train.max_minutes=10]

It decodes the sample, trains drafters on the outputs, times them, and keeps the fastest mix.

  data.train=FILE  data=NAME             pairs in the place of input=; by default the checkpoint's own
  drafters=[copy,ngrams,jacobi,medusa,block]             those to try
  drafter=CHECKPOINT                     also try this model's outputs as drafts""",
    ),
    "export": Command(
        "export:export",
        "write a folder that runs without PyTorch",
        """unigen export checkpoint=DIR out=DIR [precision=int8|fp32] [decoder=NAME] [decoder.OPTION=VALUE]

Where it is to run: pip install -r DIR/requirements.txt""",
    ),
    "serve": Command(
        "serve:serve",
        "answer HTTP requests, with a playground page",
        """unigen serve checkpoint=DIR [host=127.0.0.1] [port=8000]

Set UNIGEN_API_KEY to require a key. The page is at /, and the API's reference at /docs.

  max_body_mb=25  max_audio_seconds=600  max_inputs=256  max_queue=1024"""
        + _DECODING,
    ),
    "import": Command(
        "importing:import_model",
        "turn an ESPnet recogniser into a checkpoint",
        """unigen import espnet config=exp/RUN/config.yaml weights=exp/RUN/valid.acc.ave.pth out=DIR

For Conformer Mask-CTC and CTC models, and the CTC branch of a hybrid one.

  calibration=FOLDER|FILE                recordings like yours, which set the int8 scales
  bpemodel=FILE  stats=FILE              if they are not where the configuration says""",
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
    commands = "".join(f"  {name:<12}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        "unigen: models that write a whole output in one or a few parallel passes\n\n"
        f"usage: unigen COMMAND key=value ...\n\n{commands}\n"
        "Every command takes plugins=FILE.py. `unigen COMMAND --help` shows its other options.\n"
        "Try: unigen train task=asr model=mask_ctc"
    )
