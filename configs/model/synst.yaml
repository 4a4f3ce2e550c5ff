summary: Plans typed chunks from left to right, then fills them in one pass.
model.heads: {plan: {name: chunks}, fill: {}}
decoder: plan_fill
