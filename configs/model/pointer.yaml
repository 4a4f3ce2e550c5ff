summary: Labels and a pointer to every word, in one pass of lightweight convolutions.
model.heads: {pointer: {stream: pointers, mixing: convolution}}
decoder: pointer
