summary: Denoises random tokens, trained on its own samples.
model.heads: {masked: {inputs: noise, corruption: unroll}, length: {weight: 0.1}}
decoder: {name: rewrite, lengths: 3}
