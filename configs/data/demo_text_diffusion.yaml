model: {width: 64, feed_forward: 192, decoder_layers: 2, dropout: 0.0}
train: {max_steps: 300, batch_tokens: 500, warmup_steps: 30, rate: 0.006, validations: 3}
