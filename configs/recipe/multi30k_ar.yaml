summary: A left-to-right teacher for Multi30k, English to German.
task: mt
data: multi30k
model: ar
train: {max_steps: 6000}
