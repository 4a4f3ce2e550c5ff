model: {width: 64, feed_forward: 128, encoder_layers: 1, decoder_layers: 2, dropout: 0.0}
train: {max_steps: 400, batch_tokens: 250, warmup_steps: 30, rate: 0.005, validations: 4}
