summary: A CRF on the encoder's own frames, with focal losses (Tail-to-Tail).
model.heads: {in_place: {focus: 0.5, token_weight: 1.0}}
decoder: in_place
