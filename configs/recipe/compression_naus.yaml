summary: NAUS on MiniLM, for Google's sentence compression corpus.
task: summarization
data: google_compression
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: naus, backbone: {layers: 4}}
train: {max_steps: 900, batch_tokens: 700, warmup_steps: 30, decay: 0.8, validations: 3}
