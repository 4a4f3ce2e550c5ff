summary: A left-to-right teacher for E2E, from a restaurant's attributes to its description.
task: {name: seq2seq, vocabulary_size: 1024}
data: e2e
model: {name: ar, width: 128, feed_forward: 384, encoder_layers: 1, decoder_layers: 3, dropout: 0.0}
train: {max_steps: 2000, batch_tokens: 1500, validations: 1}
