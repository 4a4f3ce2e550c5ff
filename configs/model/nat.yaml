summary: One pass from a copy of the source, trained with cross-entropy.
model.heads: {masked: {inputs: uniform, corruption: all}, length: {weight: 0.1}}
decoder: one_pass
