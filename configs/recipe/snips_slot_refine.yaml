summary: SlotRefine on MiniLM, for SNIPS.
task: semantic_parsing
data: snips
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: slot_refine, feed_forward: 384, backbone: {layers: 2}}
train: {max_steps: 900, batch_tokens: 1000, rate: 0.002, warmup_steps: 30, decay: 0.8, validations: 3}
