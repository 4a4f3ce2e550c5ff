"""Score a checkpoint (`checkpoint=DIR data.test=FILE`) or anyone's output (`hyp=FILE ref=FILE`)."""

from unigen.cli.main import evaluate_task

if __name__ == "__main__":
    evaluate_task("captioning")
