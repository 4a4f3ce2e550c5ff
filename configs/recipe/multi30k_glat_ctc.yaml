summary: A one-pass student of multi30k_ar, which it trains first unless given teacher=DIR.
task: mt
data: multi30k
teacher: recipe:multi30k_ar
teacher_decoder: beam
recombined: 2
model: {name: glat_ctc, dropout: 0.03, heads: {ctc: {glancing: 0.5, final_glancing: 0.1}}}
train: {max_steps: 6000, warmup_steps: 30, decay: 0.8, validations: 6}
