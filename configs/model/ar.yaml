summary: Left to right, one token a pass; the baseline and the usual teacher.
model.heads: {causal: {}}
decoder: greedy
