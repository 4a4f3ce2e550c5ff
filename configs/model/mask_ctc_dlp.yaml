summary: Mask-CTC that predicts how many tokens each mask stands for, so it can insert and delete.
model.heads: {ctc: {weight: 0.7}, masked: {weight: 0.3}, mask_length: {weight: 0.3}}
decoder: mask_ctc_dlp
