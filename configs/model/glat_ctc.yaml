summary: One-pass CTC, trained by glancing at the target.
model.heads: {ctc: {glancing: 0.5, final_glancing: 0.3}}
decoder: ctc
