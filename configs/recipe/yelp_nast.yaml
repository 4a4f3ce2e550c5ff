summary: NAST on Yelp, with no pairs.
task: style_transfer
data: yelp
model: {name: nast, width: 128, feed_forward: 384, dropout: 0.0, heads: {nast: {pretraining: 0.65}}}
decoder: {name: nast, boldness: -1.0, critic_weight: 60.0}
train: {max_steps: 3400, decay: 0.5, validations: 1}
