summary: Inserts a token into every gap at once; takes required terms.
model.heads: {insertion: {}}
decoder: insertion
