summary: Masked diffusion on E2E, from a restaurant's attributes to its description.
task: {name: seq2seq, vocabulary_size: 1024}
data: e2e
model: {name: mdlm, width: 128, feed_forward: 384, encoder_layers: 1, decoder_layers: 3, dropout: 0.0}
decoder: {name: unmask, iterations: 8}
train: {max_steps: 5000, batch_tokens: 1500, validations: 3}
