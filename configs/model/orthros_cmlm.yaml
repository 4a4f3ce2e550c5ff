summary: Mask-Predict at several lengths, ranked by a shallow left-to-right decoder on the same speech encoder.
model.heads:
  transcript: {stream: transcript}
  masked: {name: multi_mask, text_weight: 0.3}
  length: {weight: 0.1}
  causal: {layers: 1, weight: 0.3}
decoder: orthros_cmlm
