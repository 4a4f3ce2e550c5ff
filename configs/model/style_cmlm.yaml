summary: A masked language model for style transfer, with a classifier's loss and a contrastive one.
model.heads: {masked: {name: styled}, length: {weight: 0.1, kind: offset}}
decoder: {name: mask_predict, iterations: 4, lengths: 5}
