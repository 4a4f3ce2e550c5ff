summary: Style transfer without pairs, token for token, taught by a cycle and a critic.
model.heads: {nast: {}}
decoder: nast
