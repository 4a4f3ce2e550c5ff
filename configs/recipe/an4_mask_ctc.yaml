summary: Mask-CTC on AN4, from scratch.
task: asr
data: an4
model: mask_ctc
train: {max_steps: 9000}
