model.heads: {regression: {}}
decoder: regress
