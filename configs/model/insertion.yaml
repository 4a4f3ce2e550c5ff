summary: Inserts a token into every gap at once; takes required terms.
model.heads: {insertion: {}}
decoder: insertion
conformance: {train.max_steps: 3000}  # a partial canvas is slow to find its place in speech
