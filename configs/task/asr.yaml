task.vocabulary_size: 1000
data: demo_asr
model: {name: mask_ctc, encoder: conformer, encoder_layers: 4, width: 128, feed_forward: 512}
train: {batch_tokens: 1200, rate: 0.003}
