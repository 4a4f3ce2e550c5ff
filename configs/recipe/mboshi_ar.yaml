summary: The left-to-right baseline on Mboshi to French, at the cost of mboshi_orthros.
task: speech_translation
data: mboshi
init: recipe:mboshi_start
model: {name: ar, heads: {transcript: {weight: 0.5}}}
decoder: beam
train: {max_steps: 4000, warmup_steps: 30, decay: 0.8, validations: 2}
