summary: One pass over a canvas with blanks.
model.heads: {ctc: {}}
decoder: ctc
