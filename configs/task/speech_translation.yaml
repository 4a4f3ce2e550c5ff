task.vocabulary_size: 1000
data: demo_speech_translation
model:
  {name: orthros_cmlm, encoder: conformer, encoder_layers: 3, decoder_layers: 3, width: 128, feed_forward: 384}
train: {batch_tokens: 800}
auxiliary: {transcript: {stream: transcript, weight: 0.5}} # heads that every model gets on this task
