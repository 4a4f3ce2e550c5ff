"""Score a checkpoint (`checkpoint=DIR data.test=FILE`) or anyone's samples (`hyp=FILE`)."""

from unigen.cli.main import evaluate_task

if __name__ == "__main__":
    evaluate_task("text_diffusion")
