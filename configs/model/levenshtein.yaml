summary: Deletes, inserts and fills in rounds; takes a draft and required terms.
model.heads: {levenshtein: {}}
decoder: levenshtein
