summary: For a GPU, not reproduced. Mask-CTC with an 18-layer Conformer on LibriSpeech's 100 clean hours.
task: {name: asr, vocabulary_size: 562}  # 300 subwords, beside the bytes and special tokens
data: {name: librispeech, train_subsets: [train-clean-100], valid_subsets: [dev-clean]}
model:
  name: mask_ctc
  heads: {ctc: {weight: 0.3}, masked: {weight: 0.7}}
  width: 256
  feed_forward: 1024
  attention_heads: 4
  encoder_layers: 18
  decoder_layers: 6
  dropout: 0.1
  augmentation:
    {time_stretch: 0.1, frequency_stretch: 0.1, frequency_mask_share: 0.34, time_masks_per_second: 0.4,
     time_mask_seconds: 0.63}
decoder: {iterations: 10, threshold: 0.999, ctc_weight: 0}
train:  # 2,000 seconds an update, and as many as 60 epochs over three speeds take
  {max_steps: 33000, batch_tokens: 50000, splits: 16, join: 0, rate: 0.002, warmup_steps: 15000, decay: 0.54,
   weight_decay: 0.000001, clip: 5, validations: 20}
