summary: For a GPU, not reproduced. Glancing CTC on IWSLT14, as a student of iwslt14_ar.
task: mt
data: iwslt14
teacher: recipe:iwslt14_ar
model: {name: glat_ctc, dropout: 0.3, heads: {ctc: {ratio: 2, glancing: 0.5, final_glancing: 0.3}}}
train:
  {max_steps: 150000, batch_tokens: 8192, warmup_steps: 4000, decay: 0.97, clip: 2,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
