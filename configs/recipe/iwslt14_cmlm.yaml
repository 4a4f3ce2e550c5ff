summary: For a GPU, not reproduced. Mask-Predict on IWSLT14, as a student of iwslt14_ar.
task: mt
data: iwslt14
teacher: recipe:iwslt14_ar
model: {name: cmlm, dropout: 0.3, heads: {length: {kind: token}}}
decoder: {iterations: 10, lengths: 5}
train:
  {max_steps: 150000, batch_tokens: 8192, warmup_steps: 10000, decay: 0.93,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
