format_version: 1
task:
  vocabulary_size: 300
  name: asr
  max_tokens: 1024
  max_seconds: 60.0
model:
  name: mask_ctc
  heads:
    ctc:
      weight: 0.7
      stream: target
      ratio: 1.0
      extra: 0
      glancing: 0.0
      final_glancing: null
    masked:
      weight: 0.3
      stream: target
      smoothing: 0.1
    length:
      weight: 0.1
      stream: target
      ratio: 0.451
  width: 8
  attention_heads: 2
  feed_forward: 8
  dropout: 0.0
  encoder: conformer
  encoder_layers: 1
  decoder_layers: 1
  augmentation:
    time_stretch: 0.2
    frequency_stretch: 0.12
    frequency_masks: 2
    frequency_mask_share: 0.2
    time_masks_per_second: 1.5
    time_mask_seconds: 0.12
decoder:
  name: mask_ctc
  iterations: 10
  threshold: 0.9
  ctc_weight: 2.0
data:
  name: demo_asr
train:
  max_steps: 12
  max_minutes: null
  batch_tokens: 200
  join: 0.3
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
