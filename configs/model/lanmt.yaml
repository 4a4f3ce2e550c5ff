summary: One pass from a Gaussian latent for each source token, refined through its posterior.
model.heads: {latent: {}, masked: {inputs: kernel, corruption: all}, length: {kind: offset, weight: 0.1}}
decoder: delta
