summary: Mask-Predict on the captions that coco_ar writes. On so few, the references teach it no sentence.
task: {name: captioning, vocabulary_size: 4000}
data: coco
teacher: recipe:coco_ar
model: {name: cmlm, dropout: 0.0}
decoder: {name: mask_predict, iterations: 10, merge_repeats: true}
train: {max_steps: 160, batch_tokens: 10000, warmup_steps: 10, validations: 1}
