summary: A Mask-Predict student of multi30k_ar, which it trains first unless given teacher=DIR.
task: mt
data: multi30k
teacher: recipe:multi30k_ar
teacher_decoder: beam
recombined: 2
model: {name: cmlm, dropout: 0.03}
decoder: {iterations: 20, lengths: 5, length_penalty: 2}
train: {max_steps: 8400, batch_tokens: 1400, warmup_steps: 30, decay: 0.8, validations: 3}
