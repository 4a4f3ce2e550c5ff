"""ESPnet's Mask-CTC at the size of one of our checkpoints, doing the same amount of decoding.

Its weights are random, so its own CTC output would not resemble speech. It computes that output, and then
goes on from the one that our model gave for the clip: the same tokens, masks and number of passes.
"""

import logging
from pathlib import Path
from typing import Any

import soundfile
import torch
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.mlm_decoder import MLMDecoder
from espnet2.asr.encoder.conformer_encoder import ConformerEncoder
from espnet2.asr.frontend.default import DefaultFrontend
from espnet2.asr.maskctc_model import MaskCTCInference, MaskCTCModel
from espnet2.layers.utterance_mvn import UtteranceMVN

from unigen.checkpoint import Checkpoint

MEL_BINS, KERNEL = 64, 15

logging.disable(logging.WARNING)  # it warns on every decoder pass, which would cost it time


def _build(config: Any, tokens: int) -> Any:
    shape = {"attention_heads": config.attention_heads, "linear_units": config.feed_forward}
    encoder = ConformerEncoder(
        MEL_BINS,
        config.width,
        num_blocks=config.encoder_layers,
        macaron_style=True,
        cnn_module_kernel=KERNEL,
        pos_enc_layer_type="abs_pos",  # as ours, and cheaper than its default
        selfattention_layer_type="selfattn",
        **shape,
    )
    return MaskCTCModel(
        vocab_size=tokens,
        token_list=["<blank>", "<unk>", *map(str, range(2, tokens))],
        frontend=DefaultFrontend(n_mels=MEL_BINS, hop_length=160),
        specaug=None,
        normalize=UtteranceMVN(),
        preencoder=None,
        encoder=encoder,
        postencoder=None,
        decoder=MLMDecoder(tokens, config.width, num_blocks=config.decoder_layers, **shape),
        ctc=CTC(tokens, config.width),
        report_cer=False,
        report_wer=False,
    ).eval()


class Recogniser:
    def __init__(
        self, checkpoint: Checkpoint, clips: list[Path], *, iterations: int, threshold: float
    ) -> None:
        ours = checkpoint.model().requires_grad_(False)
        self.codec = checkpoint.codecs["target"].tokens()
        self.model = _build(ours.config, ours.heads["ctc"].output.out_features)
        self.search = MaskCTCInference(self.model, iterations, threshold)
        self.drafts = {}
        for clip in clips:
            source = checkpoint.codecs["source"]
            audio = source.collate([source.encode(clip)]).map(torch.from_numpy)
            logits = ours.heads["ctc"].output(ours.encode(audio.values, audio.lengths).states)
            logits[..., [0, self.codec.blank]] = logits[..., [self.codec.blank, 0]]  # its blank is id 0
            self.drafts[clip] = logits.log_softmax(dim=-1)
        self.own_ctc = self.model.ctc.log_softmax
        self.parameters = [
            sum(weight.numel() for weight in model.parameters()) for model in (self.model, ours)
        ]

    @torch.inference_mode()
    def transcribe(self, clip: Path) -> str:
        samples = torch.from_numpy(soundfile.read(clip, dtype="float32")[0])
        states = self.model.encode(samples[None], torch.tensor([len(samples)]))[0]
        self.model.ctc.log_softmax = lambda states: (self.own_ctc(states), self.drafts[clip])[1]
        return str(self.codec.decode(self.search(states[0]).yseq[1:-1].numpy() % self.codec.size))
