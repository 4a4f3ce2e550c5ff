summary: A DA-Transformer student of multi30k_ar, which it trains first unless given teacher=DIR.
task: mt
data: multi30k
teacher: recipe:multi30k_ar
teacher_decoder: beam
recombined: 2
model: {name: dag, dropout: 0.03}
train: {max_steps: 3200, warmup_steps: 30, decay: 0.8, validations: 4}
