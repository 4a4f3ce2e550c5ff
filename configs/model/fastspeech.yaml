summary: Speech in one pass, from each phoneme's predicted duration.
model.heads: {fastspeech: {variances: false}}
decoder: durations
