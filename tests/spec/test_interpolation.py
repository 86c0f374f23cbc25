import pytest

from moorage.spec.filling import fill_in
from moorage.spec.interpolation import interpolate

VALUES = {
    "run": {"args": "-v ${{ run.args }}"},
    "groups[1]": {"nodes[0].IP_ADDRESS": "10.0.0.2"},
}

CASES = {
    "a value is not scanned again": ("ls ${{ run.args }}", "ls -v ${{ run.args }}"),
    "spaces are optional": ("${{groups[1].nodes[0].IP_ADDRESS}}:80", "10.0.0.2:80"),
    "escape": ("$${{ matrix.os }}", "${{ matrix.os }}"),
    "other dollars are the shell's": ("echo $$ $A ${B} $", "echo $$ $A ${B} $"),
    "kept for later": ("${{secrets.A}} $${{ secrets.A }}", "${{secrets.A}} $${{ secrets.A }}"),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=list(CASES))
def test_interpolate(text, expected):
    assert interpolate(text, VALUES, keep=["secrets"]) == expected


def test_keeping_a_namespace_covers_its_indexes():
    text = "${{ groups[0].nodes[1].IP_ADDRESS }}"
    assert interpolate(text, {}, keep=["groups"]) == text


REFUSED = {
    "${{ run.arg }}": '"run.arg" is not defined. Did you mean "args"?',
    "${{ env.A }}": '"env.A" cannot be used here, only names in run or secrets.'
    " For the text itself, write $${{ ... }}.",
    "a ${{ run.args": '"${{ run.args" has no closing "}}"',
}


@pytest.mark.parametrize("text", REFUSED)
def test_refused(text):
    with pytest.raises(ValueError) as refused:  # noqa: PT011
        interpolate(text, {"run": VALUES["run"]}, keep=["secrets"])
    assert str(refused.value) == REFUSED[text]


LOGINS = {
    "a variable": ("${{ env.KEY }}", "${{ odd }}"),
    "a secret": ("${{ secrets.key }}", "hidden"),
    "an escape": ("a$${{ b }}", "a${{ b }}"),
    "an escaped secret": ("$${{ secrets.key }}", "${{ secrets.key }}"),
}


@pytest.mark.parametrize(("written", "sent"), LOGINS.values(), ids=list(LOGINS))
def test_a_registry_login_is_filled_by_the_client_and_then_by_the_server(written, sent):
    data = {"registry_auth": {"password": written}}
    assert not fill_in(data, (), {"KEY": "${{ odd }}"})
    assert interpolate(data["registry_auth"]["password"], {"secrets": {"key": "hidden"}}) == sent
