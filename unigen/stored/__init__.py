"""The parts of a checkpoint folder besides its weights: options, checksums and the model card."""
