summary: Rewrites a whole CTC path until it repeats.
model.heads: {ctc: {weight: 0.3}, realign: {weight: 0.7}}
decoder: align_refine
