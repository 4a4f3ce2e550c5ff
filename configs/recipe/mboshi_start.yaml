summary: The first stage of both Mboshi recipes, in which the encoder learns to recognise.
task: speech_translation
data: mboshi
model:
  name: ar
  heads: {transcript: {weight: 1.0}}
  # The corpus has the same three voices throughout.
  augmentation: {time_stretch: 0.1, frequency_stretch: 0.0, frequency_masks: 1, time_masks_per_second: 1.0}
train: {max_steps: 12000, decay: 0.1, validations: 2}
