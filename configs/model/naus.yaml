summary: CTC on the source's own words, with no decoder; decodes to any length budget.
model.heads: {selection: {}}
decoder: select
