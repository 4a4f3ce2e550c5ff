"""Mask-CTC at two sizes with random weights, on ESPnet and on unigen: five seconds, 60 masks, ten passes."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import soundfile
import torch

import unigen
from benchmarks.corpora import librispeech, records_of
from benchmarks.espnet_peer import Recogniser
from benchmarks.espnet_training import BATCH, MODEL, WEIGHTS, train
from benchmarks.measuring import show
from benchmarks.recognition import imported
from unigen.config import Options, merge
from unigen.engines.processor import usable_cores
from unigen.timing import latencies

SECONDS, TOKENS, CLIPS, THRESHOLD = 5, 60, 20, 0.99
LARGE = {
    "encoder_conf": {"output_size": 256, "num_blocks": 12, "linear_units": 2048},
    "decoder_conf": {"num_blocks": 6, "linear_units": 2048},
}
SIZES: dict[str, Options] = {"6+3": MODEL, "12+6": merge(MODEL, LARGE)}


def clips_in(root: str, out: Path) -> list[Path]:
    """The first seconds of LibriSpeech's longer clips."""
    (folder := out / "espnet-clips").mkdir(parents=True, exist_ok=True)
    long = [clip for clip, _ in librispeech(root) if soundfile.info(clip).duration >= SECONDS][:CLIPS]
    for clip in long:
        soundfile.write(folder / clip.name, soundfile.read(clip)[0][: SECONDS * 16_000], 16_000)
    return [folder / clip.name for clip in long]


@torch.no_grad()
def _make_talkative(recipe: Path, clip: Path) -> None:
    """Set the CTC layer's bias so that the untrained model writes about `TOKENS` unsure tokens."""
    model = Recogniser(recipe, THRESHOLD).speech_to_text.asr_model
    samples = torch.from_numpy(soundfile.read(clip, dtype="float32")[0])[None]
    layer = model.ctc.ctc_lo
    logits = layer(model.encode(samples, torch.tensor([samples.shape[1]]))[0][0])
    blank = torch.eye(logits.shape[1])[0] * logits.std(dim=0).mean()

    def miss(shift: torch.Tensor) -> int:
        return abs(int((logits + shift).argmax(dim=1).unique_consecutive().count_nonzero()) - TOKENS)

    layer.bias += min((blank * step - logits.mean(dim=0) for step in torch.linspace(-2, 4, 61)), key=miss)
    torch.save(model.state_dict(), recipe / WEIGHTS)


def recipes(root: str, out: Path) -> Iterator[tuple[str, Path]]:
    """ESPnet lays out each folder itself, in a run of two steps."""
    for name, settings in SIZES.items():
        if not (recipe := (out / f"espnet-{name}").absolute()).exists():
            records = records_of("an4", str(Path(root).resolve()), "valid")
            train(records[:: len(records) // (2 * BATCH)], records[:BATCH], recipe, settings, epochs=1)
            _make_talkative(recipe, clips_in(root, out)[0])
        unigen.load(imported(Path(root), recipe))
        yield name, recipe


def _compare(recipe: Path, clips: Sequence[Path]) -> dict[str, object]:
    peer, counts = Recogniser(recipe, THRESHOLD), {1, usable_cores()}
    ours = {n: unigen.load(recipe / "unigen", threads=n, decoder={"threshold": THRESHOLD}) for n in counts}
    systems = {f"ESPnet {n}": partial(peer.transcribe, n) for n in counts}
    times = latencies(systems | {f"unigen {n}": ours[n].generate for n in counts}, clips, warm_up=2, turn=5)
    theirs, own = (min(times[f"{side} {n}"]["mean_ms"] for n in counts) for side in ("ESPnet", "unigen"))
    return {
        "weights, M": sum(map(torch.numel, peer.speech_to_text.asr_model.parameters())) / 1e6,
        "tokens": fmean(len(peer.recognise(clip)[1]) for clip in clips),
        "our passes": fmean(output.passes for output in ours[1].generate(clips)),
        "ESPnet, ms": theirs,
        "unigen int8, ms": own,
        "times faster": theirs / own,
    }


def measure(folders: Sequence[tuple[str, Path]], clips: Sequence[Path]) -> None:
    rows = [{"layers": name} | _compare(recipe, clips) for name, recipe in folders]
    show("RANDOM WEIGHTS, one clip at a time, each side on its best number of threads", rows)
