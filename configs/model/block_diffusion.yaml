summary: Left to right by blocks, each filled by masked diffusion, with an exact cache and no set length.
model.heads: {blocks: {}}
decoder: blocks
