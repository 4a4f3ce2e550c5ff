data: demo_gec
model: edit_tagger
