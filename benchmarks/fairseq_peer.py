"""A worker that translates with fairseq 0.12.2's CMLM or Levenshtein Transformer, or trains its CMLM.

It runs alone in fairseq's Python 3.10, so it imports nothing of ours. The first line of standard input names
the work and describes the model. Each later line is a request, and gets one line back.

In translation it times itself. Our weights do not fit fairseq's models, whose length and edit classifiers
differ. So its model has our sizes and vocabulary but random weights, and its own generator is made to do our
work on each sentence: it computes every length, deletion and insertion, and then goes on from the ones that
our model chose. Its canvas has a start and an end token, as always. Its layers are post-norm, for which it
has a fused encoder.
"""

import copy
import json
import os
import sys
import time
from argparse import Namespace
from functools import partial

import torch
from fairseq.criterions.nat_loss import LabelSmoothedDualImitationCriterion
from fairseq.data import Dictionary
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from fairseq.modules import MultiheadAttention
from fairseq.optim.adam import Adam
from fairseq.tasks.translation_lev import TranslationLevenshteinTask
from fairseq.utils import clip_grad_norm_
from sentencepiece import SentencePieceProcessor

ENDS = 2  # the start and end tokens
NO_LIMIT = 10_000  # as a ratio of output to source length


def build(spec, vocabulary, **options):
    # Its four special ids are special in our vocabularies too, so ids pass as they are.
    dictionary = Dictionary()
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
        **options,
    )
    ARCH_CONFIG_REGISTRY[spec["architecture"]](args)
    task = TranslationLevenshteinTask(Namespace(noise="random_mask"), dictionary, dictionary)
    return ARCH_MODEL_REGISTRY[spec["architecture"]].build_model(args, task), task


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


def translation(spec):
    """A request has sentences and settings. The reply has each one's seconds, passes and tokens."""
    pieces, translators = SentencePieceProcessor(model_file=spec["subwords"]), {}
    torch.manual_seed(0)
    model, task = build(spec, len(pieces), early_exit=",".join([str(spec["decoder_layers"])] * 3))
    model.eval().make_generation_fast_(need_attn=False)  # as fairseq-generate does
    dictionary, output = task.target_dictionary, model.decoder.output_projection
    output.weight = torch.nn.Parameter(output.weight.detach().clone())
    output.weight.data[: dictionary.nspecial] = 0  # a mask or padding as an output would change the work

    def translate(jobs, precision, threads, equal_passes):
        if precision not in translators:
            translators[precision] = Translator(at_precision(model, precision), dictionary, pieces)
        torch.set_num_threads(threads)
        return [translators[precision](job, equal_passes) for job in jobs]

    return translate


def training(spec):
    """An empty request takes a step with fairseq's own noise, criterion and Adam. The reply is the loss."""
    torch.set_num_threads(spec["threads"])
    model, task = build(spec, spec["words"], label_smoothing=0.1)
    model.train()
    criterion, adam = LabelSmoothedDualImitationCriterion(task, 0.1), Adam(model.parameters(), 1e-4)
    source, target = torch.tensor(spec["ids"]).unbind(1)
    inputs = {"src_tokens": source, "src_lengths": torch.full((len(source),), source.shape[1])}

    def step():
        sample = {"net_input": inputs, "target": target, "prev_target": task.inject_noise(target)}
        loss = criterion(model, {**sample, "nsentences": len(target), "ntokens": target.numel()})[0]
        loss.backward()
        clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        adam.zero_grad()
        return loss.item()

    return step


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # fairseq logs to standard output
    spec = json.loads(input())
    answer = {"translation": translation, "training": training}[spec["work"]](spec)
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    serve()
