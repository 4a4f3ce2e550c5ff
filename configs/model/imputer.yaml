summary: Completes a CTC path in a fixed number of passes.
model.heads: {ctc: {imputing: true}}
decoder: imputer
