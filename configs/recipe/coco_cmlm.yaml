summary: Captions by mask filling on COCO, on a frozen DINOv2.
task: {name: captioning, vocabulary_size: 1000}
data: coco
init: hf:facebook/dinov2-small
model: {name: cmlm, decoder_layers: 1}
decoder: {name: mask_predict, iterations: 10, merge_repeats: true}
train: {max_steps: 120, warmup_steps: 20, validations: 1}
