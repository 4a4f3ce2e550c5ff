summary: One-pass CTC on a canvas of three frames a token, with a Gaussian latent for each source token.
model.heads: {latent: {}, ctc: {upsampling: kernel, slack: 3}}
decoder: ctc
