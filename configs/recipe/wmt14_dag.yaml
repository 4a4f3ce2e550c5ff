summary: For a GPU, not reproduced. DA-Transformer on WMT14, as a student of wmt14_ar.
task: mt
data: wmt14
teacher: recipe:wmt14_ar
model: {name: dag, dropout: 0.1, heads: {dag: {ratio: 8, glancing: 0.5, final_glancing: 0.1}}}
train:
  {max_steps: 300000, batch_tokens: 65536, splits: 16, warmup_steps: 10000, decay: 0.965, clip: 0.1,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
