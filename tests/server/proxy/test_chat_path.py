import pytest

from moorage.server.proxy.models import chat_path
from moorage.spec.serving import OpenAiModel

CASES = {
    "the usual one": ("/v1", b"/v1/chat/completions"),
    "none": ("/", b"/chat/completions"),
    "one that is encoded already": ("a%20b/", b"/a%20b/chat/completions"),
    "a space and an accent": ("/caf\u00e9 v1", b"/caf%C3%A9%20v1/chat/completions"),
    "a line break": ("/v1\n", b"/v1%0A/chat/completions"),
}


@pytest.mark.parametrize(("prefix", "expected"), CASES.values(), ids=list(CASES))
def test_any_prefix_gives_a_valid_request(prefix, expected):
    assert chat_path(OpenAiModel(name="m", format="openai", prefix=prefix)) == expected
