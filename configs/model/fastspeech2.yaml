summary: Speech in one pass, from each phoneme's predicted duration, pitch and energy.
model.heads: {fastspeech: {}}
decoder: durations
