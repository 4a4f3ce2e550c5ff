summary: Categorical diffusion from random tokens, or from masks.
model.heads: {d3pm: {}, length: {weight: 0.1}}
decoder: posterior
