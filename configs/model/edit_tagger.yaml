summary: Tags each word with an edit, applies them, and tags again (GECToR).
model.heads: {tagger: {}}
decoder: edit_tagger
