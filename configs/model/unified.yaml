summary: One network that decodes left to right, in groups or by refinement.
model.heads: {causal: {name: unified, groups: [1, 2, 4]}, masked: {}, length: {weight: 0.1}}
decoder: greedy
