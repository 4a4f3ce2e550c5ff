summary: Every position reads its own subset of the others; decoded easy-first.
model.heads: {disco: {}, length: {weight: 0.1}}
decoder: easy_first
