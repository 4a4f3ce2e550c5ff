summary: Gaussian diffusion on learnt token vectors, with clamping, rounding and gradient guidance.
model.heads: {gaussian: {}, length: {weight: 0.1}}
decoder: gaussian
