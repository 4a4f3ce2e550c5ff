summary: CTC beam search on the speech encoder, ranked by a shallow left-to-right decoder on the same encoder.
model.heads: {transcript: {stream: transcript}, ctc: {}, causal: {layers: 1, weight: 0.3}}
decoder: orthros_ctc
