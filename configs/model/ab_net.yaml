summary: A frozen BERT on each side, with adapters, decoded by Mask-Predict.
usual_encoder: hf:google-bert/bert-base-multilingual-cased
model:
  heads: {masked: {}, length: {weight: 0.1}}
  backbone: {tuning: adapters}
  pretrained_decoder: frozen
decoder: {name: mask_predict, iterations: 10}
