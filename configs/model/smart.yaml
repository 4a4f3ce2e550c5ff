summary: Mask-Predict that trains on its own mistakes, and predicts every position at each pass.
model.heads: {masked: {corruption: remask}, length: {weight: 0.1}}
decoder: {name: mask_predict, rewrite: true}
