summary: The quickest student of multi30k_ar, which it trains first unless given teacher=DIR.
task: mt
data: multi30k
teacher: recipe:multi30k_ar
teacher_decoder: beam
recombined: 2
model: {name: ctc, dropout: 0.03, decoder_layers: 1, heads: {ctc: {ratio: 1.5, loss: {nmla: {start: 0.6}}}}}
train: {max_steps: 4500, warmup_steps: 30, decay: 0.8, validations: 2}
