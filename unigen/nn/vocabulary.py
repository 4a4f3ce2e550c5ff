"""Token ids to vectors and back, through one shared matrix."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

BLOCK = 32  # vocabularies are padded to a multiple of this, so that logits can be searched block by block
FORBIDDEN = -1e4  # a logit that never wins, and stays finite in half precision


class Embedding(nn.Embedding):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__(tokens, width)
        nn.init.normal_(self.weight, std=width**-0.5)

    def forward(self, ids: Tensor) -> Tensor:
        scale: float = self.embedding_dim**0.5
        return super().forward(ids) * scale


class OutputLayer(nn.Linear):
    """Logits from an embedding's matrix. A fixed bias rules out the ids that this layer may not write."""

    def __init__(self, embedding: Embedding, forbidden: Iterable[int]) -> None:
        super().__init__(embedding.embedding_dim, embedding.num_embeddings, device="meta")
        self.weight = embedding.weight
        bias = torch.zeros(embedding.num_embeddings)
        bias[list(forbidden)] = FORBIDDEN
        del self.bias
        self.register_buffer("bias", bias, persistent=False)


def best_tokens(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest id and its probability, for logits (..., vocabulary)."""
    # Engines vectorise a maximum but not an argmax, so find the best block first and then search only it.
    blocks = logits.float().softmax(dim=-1).reshape(-1, logits.shape[-1] // BLOCK, BLOCK)
    peaks = blocks.amax(dim=1)  # (positions, BLOCK): a block is every BLOCK-th id
    lanes = peaks.argmax(dim=1, keepdim=True)
    within = blocks.gather(2, lanes[:, None].expand(-1, blocks.shape[1], 1))[..., 0].argmax(dim=1)
    ids, probabilities = within * BLOCK + lanes[:, 0], peaks.gather(1, lanes)
    return ids.reshape(logits.shape[:-1]), probabilities.reshape(logits.shape[:-1])
