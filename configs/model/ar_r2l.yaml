summary: Right to left, one token a pass; a second opinion for reranking.
model.heads: {causal: {reverse: true}}
decoder: greedy
