summary: Two passes; a transcript is written and read in parallel, and then translated from left to right.
model.heads:
  transcript: {stream: transcript}
  intermediates: {stream: transcript, weight: 0.5}
  causal: {}
decoder: beam
