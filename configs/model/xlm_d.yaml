summary: XLM-R's states, stretched to a CTC canvas and passed through its layers again.
usual_encoder: hf:FacebookAI/xlm-roberta-base
model: {heads: {ctc: {glancing: 0.5, final_glancing: 0.3}}, pretrained_decoder: tuned}
decoder: ctc
