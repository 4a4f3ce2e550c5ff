summary: Planned insertion on DailyDialog.
task: {name: dialogue, turns: 2}
data: dailydialog
model: {name: cg_nar, width: 128, feed_forward: 384, encoder_layers: 2, dropout: 0.0}
decoder: {name: planned_insertion, eagerness: 20.0, shortest: 12}
train: {max_steps: 3000, batch_tokens: 1500, validations: 1}
