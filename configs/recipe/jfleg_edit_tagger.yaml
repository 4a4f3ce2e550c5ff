summary: The edit tagger on MiniLM, from synthetic errors in other corpora's English and JFLEG's dev set.
task: gec
data:
  {name: jfleg, repeats: 3, clean: [google_compression, samsum, dailydialog, tatoeba, squad], clean_sentences: 12000}
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: edit_tagger, backbone: {layers: 3, dropout: 0.0}}
decoder: {name: edit_tagger, keep_bias: 0.0, least_error: 0.8}
train: {max_steps: 1800, batch_tokens: 700, warmup_steps: 30, decay: 0.8, validations: 1}
