summary: For a GPU, not reproduced. The usual small Transformer on IWSLT14, German to English.
task: {name: mt, vocabulary_size: 10000}
data: iwslt14
model:
  {name: ar, width: 512, feed_forward: 1024, attention_heads: 4, encoder_layers: 6, decoder_layers: 6, dropout: 0.3}
decoder: {name: beam, beam_size: 5}
train: {max_steps: 50000, batch_tokens: 4096, rate: 0.0005, warmup_steps: 4000, decay: 0.92, weight_decay: 0.0001}
