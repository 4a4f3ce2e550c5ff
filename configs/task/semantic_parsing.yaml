data: demo_semantic_parsing
model: span_pointer
