"""Whether the user's SSH config already takes ours in."""

from pathlib import Path

import pytest

from moorage.client.ssh_config import includes

OURS = '"/m y/ssh/config"'
CASES = {
    "at the top": (["", "# it's mine", f"Include {OURS}", "Host a"], True),
    "among others, after an equals sign": ([f"include=/other {OURS}"], True),
    "below a host": (["Host a", f"Include {OURS}"], False),
    "below every host": (["Host a", "Host *", f"  Include {OURS}"], True),
    "commented out": ([f"# Include {OURS}"], False),
    "a longer name": (['Include "/m y/ssh/config.old"'], False),
    "split at its space": (["Include /m y/ssh/config"], False),
}


@pytest.mark.parametrize(("lines", "expected"), CASES.values(), ids=list(CASES))
def test_an_include_counts_only_if_ssh_would_heed_it(lines, expected):
    assert includes(lines, Path("/m y/ssh/config")) == expected
