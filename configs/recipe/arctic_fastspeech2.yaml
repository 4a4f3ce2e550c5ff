summary: FastSpeech 2 on ARCTIC's voice slt, with the durations of its own aligner.
task: tts
data: arctic
model: fastspeech2
train: {max_steps: 2000, decay: 0, validations: 4}
