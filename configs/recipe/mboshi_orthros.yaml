summary: Orthros with a masked decoder on Mboshi to French.
task: speech_translation
data: mboshi
teacher: recipe:mboshi_start
teacher_decoder: beam
model:
  name: orthros_cmlm
  heads: {transcript: {weight: 0.5}, masked: {masks: 3, text_weight: 0.0}, causal: {weight: 0.5}}
decoder: {name: orthros_cmlm, iterations: 4, lengths: 3, merge_repeats: true}
train: {max_steps: 2600, warmup_steps: 30, decay: 0.8, validations: 2}
