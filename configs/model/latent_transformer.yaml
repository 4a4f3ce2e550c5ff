summary: Plans a discrete code for every eight tokens from left to right, then fills them in one pass.
model.heads: {plan: {name: codes}, fill: {}}
decoder: plan_fill
