summary: For a GPU, not reproduced. Glancing CTC on WMT14, as a student of wmt14_ar.
task: mt
data: wmt14
teacher: recipe:wmt14_ar
model: {name: glat_ctc, dropout: 0.1, heads: {ctc: {ratio: 2, glancing: 0.5, final_glancing: 0.3}}}
train:
  {max_steps: 300000, batch_tokens: 65536, splits: 8, warmup_steps: 4000, decay: 0.985, clip: 2,
   rate: 0.0005, weight_decay: 0.01, validations: 30}
