summary: One pass, in which each token is also chosen for how well it explains the source.
model.heads: {masked: {inputs: uniform, corruption: all}, length: {weight: 0.1}, backward: {}}
decoder: mmi
