data: demo_dialogue
model: cg_nar
