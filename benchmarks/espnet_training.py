"""A small Mask-CTC model that ESPnet itself trains on AN4, laid out as its recipes do.

python -m benchmarks.espnet_training DATA_ROOT OUT
"""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

import soundfile
import torch

from benchmarks.corpora import records_of
from unigen.config import Options, to_yaml
from unigen.data.records import Record

EPOCHS, BATCH = 8, 4
CONFIG, WEIGHTS = "exp/asr/config.yaml", "exp/asr/valid.loss.best.pth"

_LAYERS = {"attention_heads": 4, "linear_units": 576, "dropout_rate": 0.0, "positional_dropout_rate": 0.0}
MODEL = {
    "token_type": "char",
    "frontend_conf": {"n_fft": 512, "win_length": 400, "hop_length": 160},
    "encoder": "conformer",
    "encoder_conf": _LAYERS
    | {
        "output_size": 144,
        "num_blocks": 6,
        "macaron_style": True,
        "cnn_module_kernel": 15,
        "rel_pos_type": "latest",
    },
    "decoder": "mlm",
    "decoder_conf": _LAYERS | {"num_blocks": 3},
    "model": "maskctc",
    "model_conf": {"ctc_weight": 0.5, "lsm_weight": 0.1, "report_cer": False, "report_wer": False},
}


def write_data_folder(records: Sequence[Record], folder: Path) -> None:
    """`wav.scp` and `text`, with a WAV copy of each recording."""
    folder.mkdir(parents=True)
    with (folder / "wav.scp").open("w") as recordings, (folder / "text").open("w") as texts:
        for record in records:
            name = record.path("source").stem
            soundfile.write(folder / f"{name}.wav", *soundfile.read(record.path("source")))
            print(name, folder / f"{name}.wav", file=recordings)
            print(name, record.text("target"), file=texts)


def _run_espnet(settings: Options, output: str) -> None:
    from espnet2.tasks.asr import ASRTask
    from typeguard import suppress_type_checks

    Path("conf.yaml").write_text(to_yaml(settings))
    command = ["--config", "conf.yaml", "--output_dir", output, "--token_list", "data/tokens.txt"]
    for split in ("train", "valid"):
        for entry in (f"data/{split}/wav.scp,speech,sound", f"data/{split}/text,text,text"):
            command += [f"--{split}_data_path_and_name_and_type", entry]
    with suppress_type_checks():  # the latest typeguard rejects ESPnet's own batches
        ASRTask.main(cmd=command)


def train(
    training: Sequence[Record], validation: Sequence[Record], folder: Path, model: Options, epochs: int
) -> None:
    """Run ESPnet's two stages in `folder`: feature statistics, then training. The paths must be absolute."""
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        write_data_folder(training, Path("data/train"))
        write_data_folder(validation, Path("data/valid"))
        letters = sorted({letter for record in training for letter in record.text("target")} - {" "})
        Path("data/tokens.txt").write_text(
            "\n".join(["<blank>", "<unk>", "<space>", *letters, "<sos/eos>\n"])
        )
        # ESPnet's own embeddings start so large that a decoder needs thousands of steps to see positions.
        width = model["encoder_conf"]["output_size"]
        start = torch.randn(len(letters) + 5, width, generator=torch.Generator().manual_seed(0)) / width**0.5
        torch.save({"decoder.embed.0.weight": start}, "start.pth")
        common = model | {"num_workers": 0, "batch_size": BATCH, "use_tensorboard": False}
        _run_espnet(common | {"collect_stats": True}, "exp/stats")
        steps = epochs * (len(training) // BATCH)
        schedule = {
            "max_lr": 1.5e-3,
            "total_steps": steps + 1,
            "pct_start": 0.15,
            "anneal_strategy": "linear",
        }
        settings = {
            "init_param": ["start.pth"],
            "normalize": "global_mvn",
            "normalize_conf": {"stats_file": "exp/stats/train/feats_stats.npz"},
            "train_shape_file": ["exp/stats/train/speech_shape"],
            "valid_shape_file": ["exp/stats/valid/speech_shape"],
            "batch_type": "sorted",
            "max_epoch": epochs,
            "optim": "adamw",
            "optim_conf": {"betas": [0.9, 0.98], "fused": True},
            "scheduler": "onecyclelr",
            "scheduler_conf": schedule | {"cycle_momentum": False},
            "best_model_criterion": [["valid", "loss", "min"]],
            "keep_nbest_models": 1,
            "num_att_plot": 0,
            "use_matplotlib": False,
        }
        _run_espnet(common | settings, str(Path(CONFIG).parent))


def train_on_an4(root: Path, folder: Path) -> None:
    training, validation = (records_of("an4", str(root.resolve()), split) for split in ("train", "valid"))
    train(training, validation, folder, MODEL, EPOCHS)


if __name__ == "__main__":
    train_on_an4(*map(Path, sys.argv[1:]))
