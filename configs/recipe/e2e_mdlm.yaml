summary: A masked diffusion student of e2e_ar, which it trains first unless given teacher=DIR.
task: seq2seq
data: e2e
teacher: recipe:e2e_ar
teacher_decoder: beam
model: {name: mdlm, dropout: 0.0}
decoder: {name: unmask, threshold: 0.95, iterations: 8, merge_repeats: true}
train: {max_steps: 2000, batch_tokens: 1500, warmup_steps: 30, decay: 0.8, validations: 1}
