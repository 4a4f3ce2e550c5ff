summary: Diffusion-LM on E2E's descriptions, with a classifier of their attributes.
task: {name: text_diffusion, vocabulary_size: 1024}
data: e2e_text
model: {name: diffusion_lm, width: 128, feed_forward: 384, decoder_layers: 4, dropout: 0.0}
decoder: {name: gaussian, iterations: 64}
train: {max_steps: 5000, batch_tokens: 1500, validations: 3}
