task.vocabulary_size: 1000
data: demo_asr
model:
  {name: mask_ctc, encoder: conformer, encoder_layers: 4, decoder_layers: 1, width: 128, feed_forward: 256, dropout: 0.05}
train: {batch_tokens: 500, join: 0.3}
