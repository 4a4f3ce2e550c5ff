summary: A masked language model with a predicted length, decoded by Mask-Predict.
model.heads: {masked: {}, length: {weight: 0.1}}
decoder: mask_predict
