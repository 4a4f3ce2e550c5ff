summary: Masks filled with pointers to the answer, on a MiniLM that has ranked passages.
task: qa
data: squad
init: hf:cross-encoder/ms-marco-MiniLM-L6-v2
model: {name: span_pointer, decoder_layers: 1, backbone: {layers: 4, dropout: 0.0, rate_share: 0.1}}
train: {max_steps: 600, batch_tokens: 2200, rate: 0.002, warmup_steps: 30, decay: 0.8, validations: 2}
