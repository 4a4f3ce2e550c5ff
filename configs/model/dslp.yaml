summary: One-pass CTC in which every decoder layer predicts, and reads the prediction before it.
model.heads: {ctc: {layerwise: true}}
decoder: ctc
