summary: Rewrites its whole output until it stops changing.
model.heads: {masked: {inputs: uniform, corruption: perturb, rounds: 4}, length: {weight: 0.1}}
decoder: rewrite
