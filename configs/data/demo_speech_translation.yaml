model: {width: 96, feed_forward: 192, encoder_layers: 2, decoder_layers: 1, dropout: 0.0}
train: {max_steps: 800, batch_tokens: 400, warmup_steps: 30, rate: 0.005, validations: 4}
