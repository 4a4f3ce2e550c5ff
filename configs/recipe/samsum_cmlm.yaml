summary: Mask-Predict on SAMSum, with copying, and letters in the speakers' places.
task: {name: summarization, speakers: true}
data: samsum
model: {name: cmlm, width: 128, feed_forward: 384, encoder_layers: 2, dropout: 0.0, heads: {masked: {name: copying}}}
decoder: {name: mask_predict, iterations: 10, lengths: 1, merge_repeats: true}
train: {max_steps: 4000, batch_tokens: 2500, validations: 4}
