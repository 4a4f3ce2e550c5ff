summary: Labels and pointers to each slot's first and last word, in one pass.
model.heads: {pointer: {stream: spans}}
decoder: pointer
