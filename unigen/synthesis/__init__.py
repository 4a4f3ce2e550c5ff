"""Speech as the task `tts` needs it, in NumPy: phonemes, spectrograms, and the way back to samples."""
