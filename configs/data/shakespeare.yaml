model: style_cmlm
