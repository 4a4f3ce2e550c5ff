summary: Mask-Predict that also learns to correct its first pass.
model.heads: {masked: {corruption: correct, ordered: true}, length: {weight: 0.1}}
decoder: {name: mask_predict, rewrite: true}
