summary: A CTC draft whose doubtful tokens a masked language model fills in.
model.heads: {ctc: {weight: 0.7}, masked: {weight: 0.3}}
decoder: mask_ctc
