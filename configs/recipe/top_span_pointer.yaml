summary: The span pointer parser on TOP.
task: semantic_parsing
data: top
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: span_pointer, backbone: {layers: 2, frame_scales: false}}
train: {max_steps: 2500, batch_tokens: 1500, rate: 0.003, warmup_steps: 50, decay: 0.8, validations: 2}
