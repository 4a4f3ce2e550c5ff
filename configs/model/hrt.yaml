summary: Every second token from left to right, then the gaps in one pass.
model.heads: {causal: {name: skipping, stride: 2}, gaps: {}}
decoder: skip_and_fill
