summary: Mask-Predict on a frozen DINOv2, sized for a sample of COCO.
task: {name: captioning, vocabulary_size: 4000}
data: coco
init: hf:facebook/dinov2-small
model: {name: cmlm, decoder_layers: 1, dropout: 0.0, backbone: {pooling: 8}}
decoder: {name: mask_predict, iterations: 10, merge_repeats: true}
train: {max_steps: 400, batch_tokens: 24000, warmup_steps: 20, validations: 1}
