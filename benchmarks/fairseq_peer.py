"""A worker that runs fairseq 0.12.2's CMLM or Levenshtein Transformer, and times itself. Python 3.10.

Our weights do not fit fairseq's models, whose length and edit classifiers differ. So its model has our
sizes and vocabulary but random weights, and its own generator is made to do our work on each sentence: it
computes every length, deletion and insertion, and then goes on from the ones that our model chose. Its
canvas has a start and an end token, as always. Its layers are post-norm, for which it has a fused encoder.

The first line of standard input describes the model. Each later line is a request, and gets one line back.
"""

import copy
import json
import os
import sys
import time
from argparse import Namespace
from functools import partial

import torch
from fairseq.data import Dictionary
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from fairseq.modules import MultiheadAttention
from sentencepiece import SentencePieceProcessor

ENDS = 2  # the start and end tokens
NO_LIMIT = 10_000  # as a ratio of output to source length


def build(spec, vocabulary):
    dictionary = (
        Dictionary()
    )  # its four special ids are special in our vocabularies too, so ids pass as they are
    for number in range(dictionary.nspecial, vocabulary):
        dictionary.add_symbol(str(number))
    args = Namespace(
        encoder_embed_dim=spec["width"],
        encoder_ffn_embed_dim=spec["feed_forward"],
        encoder_layers=spec["encoder_layers"],
        decoder_layers=spec["decoder_layers"],
        encoder_attention_heads=spec["attention_heads"],
        decoder_attention_heads=spec["attention_heads"],
        share_all_embeddings=True,
        early_exit=",".join([str(spec["decoder_layers"])] * 3),
    )
    ARCH_CONFIG_REGISTRY[spec["architecture"]](args)
    task = Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    torch.manual_seed(0)
    model = ARCH_MODEL_REGISTRY[spec["architecture"]].build_model(args, task).eval()
    model.make_generation_fast_(need_attn=False)  # as fairseq-generate does
    output = model.decoder.output_projection
    output.weight = torch.nn.Parameter(output.weight.detach().clone())
    output.weight.data[: dictionary.nspecial] = 0  # a mask or padding as an output would change the work
    return model, dictionary


def at_precision(model, precision):
    """Fused attention cannot be quantised, so int8 comes with it (`int8 dense`) and without."""
    model = copy.deepcopy(model)
    if precision != "int8":
        # Loading is what turns on the fused encoder layers, which stay in fp32.
        torch.nn.Module.load_state_dict(model, model.state_dict())
    if precision == "int8":
        for module in model.modules():
            if isinstance(module, MultiheadAttention):
                module.skip_embed_dim_check = True  # selects the unfused code
    if precision != "fp32":
        linear = {name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
        chosen = {name for name in linear if precision == "int8" or "_attn." not in name}
        torch.quantization.quantize_dynamic(model, chosen, torch.qint8, inplace=True)
    return model


class Translator:
    def __init__(self, model, dictionary, pieces):
        self.model, self.dictionary, self.pieces = model, dictionary, pieces
        self.passes = 0
        self.script = iter(())
        decoder = model.decoder
        decoder.extract_features = partial(self._counted, decoder.extract_features)
        for name in ("forward_word_del", "forward_mask_ins"):
            if hasattr(decoder, name):
                setattr(decoder, name, partial(self._scripted, getattr(decoder, name)))
        decoder.forward_length_prediction = lambda *_, **__: next(self.script)

    def _counted(self, network, *args, **kwargs):
        self.passes += 1
        return network(*args, **kwargs)

    def _scripted(self, classifier, **inputs):
        scores, computed = next(self.script)
        return scores, classifier(**inputs)[1] if computed else None

    def __call__(self, job, equal_passes):
        if "rounds" in job:
            steps, beam, script = len(job["rounds"]), 1, list(edits(job["rounds"], equal_passes))
        else:
            steps, beam, script = job["passes"], job["lengths"], [torch.tensor([job["length"] + ENDS])]
        generator = IterativeRefinementGenerator(
            self.dictionary,
            max_iter=steps - 1,
            max_ratio=NO_LIMIT,
            beam_size=beam,
            adaptive=False,
            retain_dropout=True,  # only spares it a walk over the modules, which are in eval mode already
        )
        self.script, self.passes = iter(script), 0

        start = time.perf_counter()
        with torch.inference_mode():
            ids = torch.tensor([[*self.pieces.EncodeAsIds(job["text"]), self.dictionary.eos()]])
            sample = {"net_input": {"src_tokens": ids, "src_lengths": torch.tensor([ids.shape[1]])}}
            written = generator.generate([self.model], sample)[0][0]["tokens"][1:-1].tolist()
            self.pieces.DecodeIds(written)
        return {"seconds": time.perf_counter() - start, "passes": self.passes, "tokens": len(written)}


def edits(rounds, equal_passes):
    """Scores that make each round delete and insert as many tokens as ours, and whether to run the network.

    Where nothing is deleted we read deletions and insertions from one pass, and fairseq takes two. With
    `equal_passes` it is spared the second.
    """
    length = 0
    for deleted, inserted in rounds:
        if length:
            verdicts = torch.zeros(1, length + ENDS, 2)
            verdicts[0, :, 0], verdicts[0, 1 : 1 + deleted, 1] = 1, 2
            yield verdicts, True
        counts = torch.zeros(1, length + 1, inserted + 1)  # it pads where it has deleted
        counts[0, :, 0], counts[0, 0, inserted] = 1, 2
        yield counts, not (equal_passes and length and not deleted)
        length += inserted - deleted


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # fairseq logs to standard output
    spec = json.loads(input())
    pieces = SentencePieceProcessor(model_file=spec["subwords"])
    model, dictionary = build(spec, len(pieces))
    translators = {}
    for line in sys.stdin:
        request = json.loads(line)
        precision = request["precision"]
        if precision not in translators:
            translators[precision] = Translator(at_precision(model, precision), dictionary, pieces)
        torch.set_num_threads(request["threads"])
        results = [translators[precision](job, request["equal_passes"]) for job in request["jobs"]]
        print(json.dumps(results), file=replies, flush=True)


if __name__ == "__main__":
    serve()
