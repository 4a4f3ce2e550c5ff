data: demo_style_transfer
model: nast
