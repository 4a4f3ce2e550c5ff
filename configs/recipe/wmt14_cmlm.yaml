summary: For a GPU, not reproduced. Mask-Predict on WMT14, as a student of wmt14_ar.
task: mt
data: wmt14
teacher: recipe:wmt14_ar
model: {name: cmlm, dropout: 0.3, heads: {length: {kind: token}}}
decoder: {iterations: 10, lengths: 5}
train:
  {max_steps: 300000, batch_tokens: 131072, splits: 16, warmup_steps: 10000, decay: 0.965,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
