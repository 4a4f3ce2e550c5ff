summary: A left-to-right captioner on a frozen DINOv2, sized for a sample of COCO.
task: {name: captioning, vocabulary_size: 4000}
data: coco
init: hf:facebook/dinov2-small
model: {name: ar, decoder_layers: 1, backbone: {pooling: 8}}
decoder: greedy
train: {max_steps: 160, batch_tokens: 10000, warmup_steps: 10, validations: 1}
