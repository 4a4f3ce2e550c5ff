summary: CTC whose inner layers predict too, and whose later layers read those predictions.
model.heads: {ctc: {weight: 0.34}, intermediate: {weight: 0.66}}
decoder: ctc
