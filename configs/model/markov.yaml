summary: A model of short spans, decoded by a cascade that prunes all positions at once.
model.heads: {markov: {}, length: {weight: 0.1}}
decoder: cascade
