"""The `config.yaml` that ESPnet's training writes. What changes a transcript is implemented or refused."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from unigen.config import Options, as_options, build
from unigen.data.lines import read_text
from unigen.errors import UserError
from unigen.nn.espnet_conformer import ACTIVATIONS, EspnetConformer

RATE = 16_000
SUBSAMPLING = {
    "conv2d": [(3, 2), (3, 2)],
    "conv2d1": [(3, 1), (3, 1)],
    "conv2d2": [(3, 2), (3, 1)],
    "conv2d6": [(3, 2), (5, 3)],
    "conv2d8": [(3, 2), (3, 2), (3, 2)],
}
ATTENTION = {"abs_pos": "selfattn", "rel_pos": "rel_selfattn", "legacy_rel_pos": "legacy_rel_selfattn"}


class Section(NamedTuple):
    free: Options = {}  # noqa: RUF012
    """Settings that may have any value, with ESPnet's defaults."""
    choices: Mapping[str, tuple[Any, ...]] = {}
    """Settings with the values that are implemented, ESPnet's default first."""
    settled: str = ""
    """Settings that only steered training, or whose effect is in the weights."""


_DROPOUT = "dropout_rate positional_dropout_rate"
RUN = Section(
    free={
        "token_list": None,
        "bpemodel": None,
        "decoder": None,
        "cleaner": None,
        "non_linguistic_symbols": None,
    },
    choices={
        "model": ("espnet", "maskctc"),
        "token_type": ("bpe", "char", "word"),
        "input_size": (None,),
        "frontend": ("default",),
        "normalize": ("utterance_mvn", "global_mvn", None),
        "preencoder": (None,),
        "postencoder": (None,),
        "preprocessor": ("default",),
        "speech_volume_normalize": (None,),
        "use_lang_prompt": (False,),
        "use_nlp_prompt": (False,),
        "use_adapter": (False,),
    },
)
SECTIONS = {
    "frontend_conf": Section(
        free={
            "n_fft": 512,
            "win_length": None,
            "hop_length": 128,
            "n_mels": 80,
            "fmax": None,
            "frontend_conf": None,
        },
        choices={
            "fs": (RATE, "16k", "16K", "16000"),
            "window": ("hann", "hamming", "blackman", "bartlett", None),
            "center": (True,),
            "normalized": (False,),
            "onesided": (True,),
            "apply_stft": (True,),
        },
        settled="fmin htk",
    ),
    "normalize_conf": Section(
        free={"stats_file": None, "norm_vars": None},
        choices={"norm_means": (True, False), "eps": (1e-20,)},
    ),
    "encoder_conf": Section(
        free={
            "output_size": 256,
            "attention_heads": 4,
            "linear_units": 2048,
            "num_blocks": 6,
            "macaron_style": False,
            "use_cnn_module": True,
            "cnn_module_kernel": 31,
            "max_pos_emb_len": 5000,
            "interctc_layer_idx": [],
            "interctc_use_conditioning": False,
        },
        choices={
            "input_layer": tuple(SUBSAMPLING),
            "rel_pos_type": ("legacy", "latest"),
            "pos_enc_layer_type": ("rel_pos", "legacy_rel_pos", "abs_pos"),
            "selfattention_layer_type": ("rel_selfattn", "legacy_rel_selfattn", "selfattn"),
            "activation_type": tuple(ACTIVATIONS),
            "positionwise_layer_type": ("linear",),
            "normalize_before": (True,),
            "concat_after": (False,),
            "zero_triu": (False,),
            "ctc_trim": (False,),
            "qk_norm": (False,),
        },
        settled=f"{_DROPOUT} attention_dropout_rate stochastic_depth_rate layer_drop_rate "
        "positionwise_conv_kernel_size padding_idx use_flash_attn use_sdpa",
    ),
    "decoder_conf": Section(
        free={"attention_heads": 4, "linear_units": 2048, "num_blocks": 6},
        choices={
            "input_layer": ("embed",),
            "use_output_layer": (True,),
            "normalize_before": (True,),
            "concat_after": (False,),
        },
        settled=f"{_DROPOUT} self_attention_dropout_rate src_attention_dropout_rate",
    ),
    "model_conf": Section(
        free={"ctc_weight": 0.5, "sym_blank": "<blank>", "sym_mask": "<mask>"},
        choices={"lang_token_id": (-1,), "transducer_multi_blank_durations": ([], None)},
        settled="interctc_weight ignore_id lsm_weight length_normalized_loss report_cer report_wer sym_space "
        "sym_sos sym_eos aux_ctc autocast_frontend extract_feats_in_collect_stats "
        "transducer_multi_blank_sigma",
    ),
    "ctc_conf": Section(
        choices={"ctc_type": ("builtin", "builtin2", "warpctc", "gtnctc", "brctc")},
        settled="dropout_rate reduce ignore_nan_grad zero_infinity "
        "brctc_risk_strategy brctc_group_strategy brctc_risk_factor",
    ),
    "preprocessor_conf": Section(
        choices={
            "space_symbol": ("<space>",),
            "unk_symbol": ("<unk>",),
            "speech_name": ("speech",),
            "text_name": ("text",),
            "force_single_channel": (False,),
        }
        | dict.fromkeys(("delimiter", "nonsplit_symbol", "whisper_language", "whisper_task"), (None,)),
        settled="fs data_aug_effects data_aug_num data_aug_prob min_sample_size audio_pad_value "
        "text_length_warning_thres",
    ),
}


def _spelt(value: Any) -> str:
    return re.sub(r"\n(\.\.\.\n)?$", "", yaml.safe_dump(value, default_flow_style=True))


class Settings:
    """`run` has the top-level settings, and `self[NAME]` those under `NAME_conf`, with the defaults."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._given = given = yaml.safe_load(read_text(path))
        except yaml.YAMLError as error:
            raise UserError(f"cannot read {path}: {error}") from None
        if not isinstance(given, dict) or not isinstance(given.get("token_list"), list):
            raise UserError(f"{path} lists no tokens; give the config.yaml that training wrote in exp/")
        self.run = self._read(RUN, given, "")
        self._require("encoder", given.get("encoder"), "conformer")
        self.has_masked_decoder = self.run["model"] == "maskctc" and self["model"]["ctc_weight"] != 1
        if self.has_masked_decoder:
            self._require("decoder", self.run["decoder"], "mlm")
        if self["model"]["ctc_weight"] == 0:
            raise UserError(f"{path}: with model_conf.ctc_weight: 0 the model has no CTC branch to import")
        for name in ("ctc", "preprocessor"):
            self[name]
        for name in ("use_wpe", "use_beamformer"):
            value = (self["frontend"]["frontend_conf"] or {}).get(name, False)
            self._require(f"frontend_conf.frontend_conf.{name}", value, False)

    def _require(self, name: str, value: Any, *implemented: Any) -> None:
        if value not in implemented:
            choices = ", ".join(map(_spelt, implemented))
            raise UserError(f"{self.path}: {name}: {_spelt(value)} is not implemented; unigen runs {choices}")

    def _read(self, section: Section, given: Options, prefix: str) -> Options:
        defaults = section.free | {name: values[0] for name, values in section.choices.items()}
        values = {name: given.get(name, default) for name, default in defaults.items()}
        for name, implemented in section.choices.items():
            self._require(prefix + name, values[name], *implemented)
        return values

    def __getitem__(self, part: str) -> Options:
        name = f"{part}_conf"
        section, given = SECTIONS[name], self._given.get(name) or {}
        if not isinstance(given, dict):
            raise UserError(f"{self.path}: {name} must hold `setting: value` lines")
        for key in given:
            if key not in (*section.free, *section.choices, *section.settled.split()):
                raise UserError(f"{self.path}: {name}.{key} is not implemented")
        return self._read(section, given, f"{name}.")

    @property
    def tokens(self) -> list[str]:
        tokens = list(map(str, self.run["token_list"]))
        blank = self["model"]["sym_blank"]
        if len(tokens) < 2 or blank in tokens[1:]:
            raise UserError(f"{self.path}: token_list must have {blank} first, and other tokens after it")
        return tokens

    @property
    def normalises(self) -> tuple[bool, bool]:
        """Whether means, and whether variances. Only global statistics take variances by default."""
        own, kind = self["normalize"], self.run["normalize"]
        variances = kind == "global_mvn" if own["norm_vars"] is None else own["norm_vars"]
        return bool(kind and own["norm_means"]), bool(kind and variances)

    def _positions(self) -> str:
        encoder = self["encoder"]
        encoding, attention = encoder["pos_enc_layer_type"], encoder["selfattention_layer_type"]
        self._require("encoder_conf.selfattention_layer_type", attention, ATTENTION[encoding])
        if encoding == "abs_pos":
            return "absolute"
        return "relative" if (encoding, encoder["rel_pos_type"]) == ("rel_pos", "latest") else "legacy"

    def _backbone(self) -> EspnetConformer.Config:
        features, encoder = self["frontend"], self["encoder"]
        means, variances = self.normalises if self.run["normalize"] == "utterance_mvn" else (False, False)
        options = {
            "fourier": features["n_fft"],
            "window": features["window"],
            "window_length": features["win_length"] or features["n_fft"],
            "hop": features["hop_length"],
            "mel_bins": features["n_mels"],
            "utterance_means": means,
            "utterance_variances": variances,
            "subsampling": SUBSAMPLING[encoder["input_layer"]],
            "width": encoder["output_size"],
            "attention_heads": encoder["attention_heads"],
            "feed_forward": encoder["linear_units"],
            "layers": encoder["num_blocks"],
            "macaron": encoder["macaron_style"],
            "kernel": encoder["cnn_module_kernel"] if encoder["use_cnn_module"] else 0,
            "activation": encoder["activation_type"],
            "positions": self._positions(),
            "horizon": encoder["max_pos_emb_len"],
            "conditioned": encoder["interctc_layer_idx"] if encoder["interctc_use_conditioning"] else [],
            "symbols": len(self.tokens),
        }
        config = build(EspnetConformer.Config, options, f"{self.path}: ")
        if config.fourier % 4:
            raise UserError(f"{self.path}: frontend_conf.n_fft must be a multiple of 4")
        if (features["fmax"] or 0) > RATE / 2:
            raise UserError(f"{self.path}: a frontend_conf.fmax above {RATE // 2} is not implemented")
        return config

    def model_options(self) -> Options:
        backbone, share = self._backbone(), self["model"]["ctc_weight"]
        options: Options = {
            "name": "ctc",
            "heads": {"ctc": {"ratio": 1.0, "extra": 0}},
            "width": backbone.width,
            "attention_heads": backbone.attention_heads,  # of any decoder that fine-tuning adds
            "feed_forward": backbone.feed_forward,
            "backbone": {"name": "espnet_conformer"} | as_options(backbone),
        }
        if not self.has_masked_decoder:
            return options
        return options | {
            "name": "mask_ctc",
            "heads": {"ctc": options["heads"]["ctc"] | {"weight": share}, "masked": {"weight": 1 - share}},
            "attention_heads": self["decoder"]["attention_heads"],
            "feed_forward": self["decoder"]["linear_units"],
            "decoder_layers": self["decoder"]["num_blocks"],
        }
