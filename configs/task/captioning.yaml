data: demo_captioning
model: cmlm
