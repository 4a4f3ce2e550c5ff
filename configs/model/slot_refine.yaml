summary: An intent and BIO tags; a second pass reads where the first began its slots.
model.heads: {slots: {}}
decoder: slot_refine
