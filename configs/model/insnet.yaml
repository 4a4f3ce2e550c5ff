summary: Inserts tokens without encoding any twice; takes required terms.
model.heads: {insnet: {}}
decoder: insnet
