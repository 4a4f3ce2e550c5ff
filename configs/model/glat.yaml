summary: One pass at a predicted length, trained by glancing at the target.
model.heads: {masked: {inputs: attention, corruption: all, glancing: 0.5, final_glancing: 0.3}, length: {weight: 0.1}}
decoder: one_pass
