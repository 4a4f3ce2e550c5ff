"""What must be true of every model, as pytest classes. For a plugin:

    from unigen import conformance

    class TestMine(conformance.QuickChecks, conformance.LearningChecks):
        task, model = "my_task", "glat_ctc"

The checks cover tasks with one input or none, and text or speech as the target. A preset that cannot meet one
says so in its YAML, as `exempt: {name_of_the_check: the reason}`, without the `test_` prefix.
"""

import pytest

pytest.register_assert_rewrite("unigen.conformance.learning", "unigen.conformance.quick")

from unigen.conformance.learning import LearningChecks  # noqa: E402
from unigen.conformance.quick import QuickChecks  # noqa: E402

__all__ = ["LearningChecks", "QuickChecks"]
