data: demo_text_diffusion
model: {name: mdlm, decoder_layers: 4}
auxiliary: {attributes: {}}
