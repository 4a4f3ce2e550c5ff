data: demo_summarization
model: naus
