summary: Mask-Predict on SAMSum, with letters in the speakers' places.
task: {name: summarization, speakers: true}
data: samsum
model: {name: cmlm, width: 128, feed_forward: 384, encoder_layers: 2}
decoder: {name: mask_predict, iterations: 6, lengths: 1}
train: {max_steps: 3000, batch_tokens: 2500, validations: 2}
