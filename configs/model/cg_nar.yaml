summary: Plans a few content words from a concept graph, and inserts the rest around them.
model.heads: {concepts: {}, insertion: {}}
decoder: planned_insertion
conformance: {train.max_steps: 1500}
