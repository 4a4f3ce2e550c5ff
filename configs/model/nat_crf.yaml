summary: One pass, with a CRF that scores neighbouring tokens together.
model.heads: {crf: {}, length: {weight: 0.1}}
decoder: crf
