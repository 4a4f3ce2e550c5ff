summary: Two passes; a transcript is written and read in parallel, and then translated from left to right.
model.heads: {transcript: {}, intermediates: {weight: 0.5}, causal: {}}
decoder: beam
