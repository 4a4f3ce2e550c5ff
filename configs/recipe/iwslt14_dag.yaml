summary: For a GPU, not reproduced. DA-Transformer on IWSLT14, as a student of iwslt14_ar.
task: mt
data: iwslt14
teacher: recipe:iwslt14_ar
model: {name: dag, dropout: 0.3, heads: {dag: {ratio: 8, glancing: 0.5, final_glancing: 0.1}}}
train:
  {max_steps: 150000, batch_tokens: 8192, splits: 2, warmup_steps: 10000, decay: 0.93, clip: 0.1,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
