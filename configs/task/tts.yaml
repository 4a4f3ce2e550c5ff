data: demo_tts
model:
  {name: fastspeech2, encoder: conformer, encoder_layers: 3, decoder_layers: 3, width: 128, attention_heads: 2, feed_forward: 256, dropout: 0.1}
train: {batch_tokens: 700, rate: 0.003}
