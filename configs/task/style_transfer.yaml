data: demo_style_transfer
model: style_cmlm
