summary: Inserts tokens without encoding any twice; takes required terms.
model.heads: {insnet: {}}
decoder: insnet
conformance: {train.max_steps: 2000}  # a random order of insertion is slow to learn from speech
