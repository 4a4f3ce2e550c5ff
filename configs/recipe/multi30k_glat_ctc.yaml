summary: A one-pass student of multi30k_ar, which it trains first unless given teacher=DIR.
task: mt
data: multi30k
teacher: recipe:multi30k_ar
recombined: 3
model: glat_ctc
train: {max_steps: 10000}
