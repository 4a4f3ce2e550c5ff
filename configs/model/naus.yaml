summary: CTC on the source's own words, with no decoder; meets a budget of words exactly.
model.heads: {selection: {}}
decoder: select
