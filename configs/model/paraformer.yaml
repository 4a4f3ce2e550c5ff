summary: Gathers frames into one vector a token, and writes them in one pass.
model.heads: {ctc: {weight: 0.3}, cif: {weight: 0.7, counting: 1.43, glancing: 0.4}}
decoder: cif
