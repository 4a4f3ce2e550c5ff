format_version: 1
task:
  name: mt
  vocabulary_size: 300
  max_tokens: 1024
model:
  name: cmlm
  heads:
    masked:
      weight: 1.0
      stream: target
      smoothing: 0.1
    length:
      weight: 0.1
      stream: target
      ratio: 1.103
    causal:
      weight: 1.0
      stream: target
      smoothing: 0.1
      spare: 36
    ctc:
      glancing: 0.5
      weight: 1.0
      stream: target
      ratio: 2.0
      extra: 0
      final_glancing: null
  width: 8
  attention_heads: 2
  feed_forward: 8
  dropout: 0.0
  encoder: transformer
  encoder_layers: 1
  decoder_layers: 1
decoder:
  name: mask_predict
  iterations: 4
  lengths: 3
data:
  name: demo_mt
train:
  max_steps: 12
  max_minutes: null
  batch_tokens: 200
  join: 0.0
  splits: 1
  rate: 0.02
  warmup_steps: 2
  decay: 0.6
  weight_decay: 0.1
  clip: 1.0
  averaging: 0.05
  validations: 1
  precision: fp32
seed: 0
init: null
teacher: null
teacher_decoder: {}
recombined: 0.0
recipe: null
