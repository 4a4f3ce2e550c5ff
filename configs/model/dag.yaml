summary: One pass that writes a graph of likely outputs, and follows a path through it (DA-Transformer).
model.heads: {dag: {glancing: 0.5, final_glancing: 0.1}}
decoder: dag_lookahead
