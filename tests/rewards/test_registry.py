import subprocess
import sys

import pytest

from topawr.rewards.models import Models, Options
from topawr.rewards.registry import find_reward
from topawr.support.errors import TopawrError

DEFAULT_REWARDS = """
import sys
from topawr.commands import relabel
from topawr.rewards.models import Models, Options

for name in ("topreward", "fitted", "topreward+fitted"):
    assert relabel.find_reward(name, Models(Options()))
print([name for name in sys.modules if name.startswith(("topawr.research", "topawr.rewards.published"))])
"""


def test_relabel_with_a_default_reward_imports_no_other_papers_method_and_no_research():
    done = subprocess.run([sys.executable, "-c", DEFAULT_REWARDS], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fited", "Did you mean 'fitted'"),
        ("gvl:some/model", "no checkpoint of its own"),
        ("topreward+gvl", "cannot learn from a VLM"),
        ("topreward+fitted:stored", "cannot learn from a VLM"),
    ],
)
def test_a_name_that_stands_for_no_reward_is_explained(name, message):
    with pytest.raises(TopawrError, match=message):
        find_reward(name, Models(Options()))
