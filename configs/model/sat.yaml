summary: Left to right in groups, two tokens a pass.
model.heads: {causal: {group: 2}}
decoder: greedy
