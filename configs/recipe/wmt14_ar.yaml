summary: For a GPU, not reproduced. Transformer base on WMT14, English to German.
task: {name: mt, vocabulary_size: 37000}
data: wmt14
model:
  {name: ar, width: 512, feed_forward: 2048, attention_heads: 8, encoder_layers: 6, decoder_layers: 6, dropout: 0.1}
decoder: {name: beam, beam_size: 4, length_penalty: 0.6}
train:
  {max_steps: 100000, batch_tokens: 25000, splits: 4, rate: 0.0007, warmup_steps: 4000, decay: 0.96, weight_decay: 0,
   validations: 20}
