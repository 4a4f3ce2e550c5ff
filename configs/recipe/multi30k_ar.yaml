summary: A left-to-right teacher for Multi30k, English to German.
task: mt
data: multi30k
model: {name: ar, dropout: 0.15}
train: {max_steps: 4500, batch_tokens: 1400, validations: 4}
