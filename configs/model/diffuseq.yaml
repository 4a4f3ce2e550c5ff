summary: Gaussian diffusion on the target half of one sequence; the consensus of ten samples wins.
model.heads: {gaussian: {name: joined_gaussian}, length: {weight: 0.1}}
decoder: {name: gaussian, samples: 10}
