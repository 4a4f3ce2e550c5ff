summary: Mask-Predict on a frozen DINOv2, sized for a sample of COCO.
task: {name: captioning, vocabulary_size: 1000}
data: coco
init: hf:facebook/dinov2-small
model: {name: cmlm, decoder_layers: 1, backbone: {pooling: 8}}
decoder: {name: mask_predict, iterations: 10, merge_repeats: true}
train: {max_steps: 1200, batch_tokens: 6000, rate: 0.002, warmup_steps: 40, validations: 1}
