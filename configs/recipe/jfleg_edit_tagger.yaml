summary: The edit tagger on MiniLM, from synthetic errors in other corpora's English and JFLEG's dev set.
task: gec
data: {name: jfleg, clean: [google_compression, samsum, dailydialog, tatoeba, squad], clean_sentences: 12000}
init: hf:sentence-transformers/all-MiniLM-L6-v2
model: {name: edit_tagger, backbone: {layers: 3}}
train: {max_steps: 1200, batch_tokens: 700, warmup_steps: 30, decay: 0.8, validations: 3}
