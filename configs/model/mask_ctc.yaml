summary: A CTC draft whose doubtful tokens a masked language model fills in.
model.heads: {ctc: {weight: 0.3}, masked: {weight: 0.7}}
decoder: mask_ctc
