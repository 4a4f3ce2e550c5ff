summary: BERT writes the output in the source's place, through a CRF.
usual_encoder: hf:google-bert/bert-base-uncased
model.heads: {in_place: {}}
decoder: in_place
