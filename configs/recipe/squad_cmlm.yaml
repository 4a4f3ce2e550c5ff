summary: Answers by mask filling on SQuAD, on three layers of MiniLM.
task: qa
data: squad
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: cmlm, decoder_layers: 1, backbone: {layers: 3, dropout: 0.0}}
train: {max_steps: 300, batch_tokens: 1500, warmup_steps: 30, decay: 0.8, validations: 1}
