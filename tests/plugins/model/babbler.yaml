model.heads: {prior: {}}
decoder: sample
