summary: Masked diffusion, with a likelihood bound; masks open on a schedule, by confidence or by threshold.
model.heads: {masked: {name: absorbing}, length: {weight: 0.1}}
decoder: unmask
