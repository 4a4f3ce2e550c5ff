"""A whole training step beside ESPnet's Mask-CTC and fairseq's CMLM, at the same size and batch.

Each side has its usual optimiser and precision: Adam in fp32 for the peers.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
import torch

from benchmarks import wide
from benchmarks.children import fairseq_worker
from benchmarks.measuring import in_turns, show, spread
from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.codecs.base import Codec
from unigen.config import Options, build
from unigen.data.batching import Encoded, collate
from unigen.engines.processor import usable_cores
from unigen.model import Model
from unigen.training.config import TrainConfig
from unigen.training.learner import Learner

type Step = Callable[[], object]

ROUNDS, CLIPS, BATCH_TOKENS = 5, 8, 1200
TEXT_SIZES = (  # the Multi30k recipes', and the papers'
    (wide.Wide(width=192, words=4000, tokens=15), {"feed_forward": 576, "layers": (3, 2), "heads": 4}),
    (wide.Wide(), {"feed_forward": 2048, "layers": (6, 6), "heads": 8}),
)


def _our_step(settings: Options, codecs: Mapping[str, Codec], rows: Sequence[Encoded]) -> Step:
    model, batch = Model(build(Model.Config, settings), codecs), collate(rows, range(len(rows)), codecs)
    sample = batch.map(torch.from_numpy)
    for head in model.heads.values():
        head.fit([(model.encoder.frames(sample["source"].values, sample["source"].lengths), sample)])
    learner = Learner(TrainConfig(rate=1e-4), model, seed=0, device=torch.device("cpu"))
    return partial(learner.step, [batch])


def _race(peer: Step, ours: Step, rows: int) -> dict[str, object]:
    torch.set_num_threads(usable_cores())
    theirs, own = (times[1:] for times in in_turns({"peer": peer, "ours": ours}, ROUNDS + 1).values())
    return {
        "rows": rows,
        "peer, a second": rows / median(theirs),
        "unigen, a second": rows / median(own),
        "times faster": median(theirs) / median(own),
        "spread, %": spread(own),
    }


def against_espnet(recipe: Path, settings: Options, clips: Sequence[Path]) -> dict[str, object]:
    from benchmarks.espnet_peer import Recogniser
    from benchmarks.espnet_sizes import THRESHOLD, TOKENS

    peer, codecs = (
        Recogniser(recipe, THRESHOLD).speech_to_text.asr_model.train(),
        Checkpoint(recipe / "unigen").codecs,
    )
    sounds = np.stack([soundfile.read(clip, dtype="float32")[0] for clip in clips[:CLIPS]])
    texts = np.random.default_rng(0).choice(codecs["target"].tokens().ordinary[1:-2], (CLIPS, TOKENS))
    adam = torch.optim.Adam(peer.parameters(), 1e-4, fused=True)
    inputs = [
        part for own in (sounds, texts) for part in (torch.tensor(own), torch.full((CLIPS,), own.shape[1]))
    ]

    def step() -> None:
        peer(*inputs)[0].backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
        adam.step()
        adam.zero_grad()

    encoder = settings["encoder_conf"]
    ours = {"name": "mask_ctc", "heads": {"ctc": {}, "masked": {}}, "encoder": "conformer", "dropout": 0.0}
    ours |= {"augmentation": {"time_stretch": 0.0}}  # or ours would learn from a fifth more frames
    ours |= {"width": encoder["output_size"], "feed_forward": encoder["linear_units"]}
    ours |= {
        "encoder_layers": encoder["num_blocks"],
        "decoder_layers": settings["decoder_conf"]["num_blocks"],
    }
    rows = [{"source": sound, "target": text} for sound, text in zip(sounds, texts, strict=True)]
    return _race(step, _our_step(ours, codecs, rows), CLIPS)


def against_fairseq(python: str, size: wide.Wide, shape: Options, out: Path) -> dict[str, object]:
    codecs = plugins.create("task", size.task).codecs()
    codecs["source"].load(wide.made_language(size, out))
    ids = np.random.default_rng(0).choice(
        codecs["source"].ordinary, (BATCH_TOKENS // size.tokens, 2, size.tokens)
    )
    spec = {"width": size.width, "feed_forward": shape["feed_forward"], "attention_heads": shape["heads"]}
    spec |= dict(zip(("encoder_layers", "decoder_layers"), shape["layers"], strict=True))
    ours = spec | {"name": "cmlm", "heads": {"masked": {}, "length": {}}}
    rows = [{"source": source, "target": target} for source, target in ids]
    spec |= {"work": "training", "architecture": "cmlm_transformer", "threads": usable_cores()}
    with fairseq_worker(python, spec | {"words": codecs["source"].size, "ids": ids.tolist()}) as step:
        return _race(step, _our_step(ours, codecs, rows), len(rows))


def measure(root: str, python: str, recipes: Sequence[tuple[str, Path]], out: Path) -> None:
    from benchmarks.espnet_sizes import SIZES, clips_in

    rows = [
        {"peer": "ESPnet", "size": name} | against_espnet(recipe, SIZES[name], clips_in(root, out))
        for name, recipe in recipes
    ]
    for size, shape in TEXT_SIZES:
        name = "{}+{}".format(*shape["layers"])
        rows.append({"peer": "fairseq", "size": name} | against_fairseq(python, size, shape, out))
    show("Examples in training", rows)
