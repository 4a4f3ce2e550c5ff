"""A worker that trains fairseq 0.12.2's CMLM with its own noise, criterion and Adam. Python 3.10.

The first line of standard input has the sizes and the batch. Each later line gets a step's loss.
"""

import json
import os
import sys
from argparse import Namespace

import torch
from fairseq.criterions.nat_loss import LabelSmoothedDualImitationCriterion
from fairseq.data import Dictionary
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from fairseq.optim.adam import Adam
from fairseq.tasks.translation_lev import TranslationLevenshteinTask
from fairseq.utils import clip_grad_norm_

ARCHITECTURE = "cmlm_transformer"


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # fairseq logs to standard output
    spec, dictionary = json.loads(input()), Dictionary()
    torch.set_num_threads(spec["threads"])
    for number in range(dictionary.nspecial, spec["words"]):
        dictionary.add_symbol(str(number))
    args = Namespace(
        encoder_embed_dim=spec["width"],
        encoder_ffn_embed_dim=spec["feed_forward"],
        encoder_layers=spec["encoder_layers"],
        decoder_layers=spec["decoder_layers"],
        encoder_attention_heads=spec["attention_heads"],
        decoder_attention_heads=spec["attention_heads"],
        share_all_embeddings=True,
        label_smoothing=0.1,
    )
    ARCH_CONFIG_REGISTRY[ARCHITECTURE](args)
    task = TranslationLevenshteinTask(Namespace(noise="random_mask"), dictionary, dictionary)
    model = ARCH_MODEL_REGISTRY[ARCHITECTURE].build_model(args, task).train()
    criterion, adam = LabelSmoothedDualImitationCriterion(task, 0.1), Adam(model.parameters(), 1e-4)
    source, target = torch.tensor(spec["ids"]).unbind(1)
    inputs = {"src_tokens": source, "src_lengths": torch.full((len(source),), source.shape[1])}
    for _ in sys.stdin:
        sample = {"net_input": inputs, "target": target, "prev_target": task.inject_noise(target)}
        loss = criterion(model, {**sample, "nsentences": len(target), "ntokens": target.numel()})[0]
        loss.backward()
        clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        adam.zero_grad()
        print(loss.item(), file=replies, flush=True)


if __name__ == "__main__":
    serve()
