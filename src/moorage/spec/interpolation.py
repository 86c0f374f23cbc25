"""`${{ namespace.name }}` in text."""

import re
from collections.abc import Collection, Mapping

from moorage.spec.errors import did_you_mean, either, show

# Matching to the end of the text when `}}` is missing keeps the search linear.
_EXPRESSION = re.compile(r"(?P<escape>\$)?\$\{\{(?P<body>.*?)(?P<end>\}\}|\Z)", re.DOTALL)


def interpolate(
    text: str,
    values: Mapping[str, Mapping[str, str]],
    *,
    keep: Collection[str] = (),
    keep_escapes: bool = False,
) -> str:
    """Replace each expression with its value, which is not scanned again.

    `$${{ ... }}` stands for the text `${{ ... }}`. The namespaces in `keep` are left as they are,
    escaped or not, for a later pass. A namespace may have an index: `groups[0].nodes[1].IP_ADDRESS`
    is the name `nodes[1].IP_ADDRESS` in `groups[0]`, and `groups` in `keep` covers every index.
    """

    def substitute(expression: re.Match[str]) -> str:
        body = expression["body"].strip()
        namespace, _, name = body.partition(".")
        if namespace.partition("[")[0] in keep or (keep_escapes and expression["escape"]):
            return expression[0]
        if expression["escape"]:
            return expression[0][1:]
        if not expression["end"]:
            raise ValueError(f'{show(expression[0])} has no closing "}}}}"')
        if name in values.get(namespace, {}):
            return values[namespace][name]
        raise ValueError(_unknown(body, namespace, values, keep))

    return _EXPRESSION.sub(substitute, text)


def mentions(text: str, name: str) -> bool:
    expressions = _EXPRESSION.finditer(text)
    return any(not each["escape"] and each["body"].strip() == name for each in expressions)


def escape(text: str) -> str:
    """Return what `interpolate` turns into exactly this text."""
    return _EXPRESSION.sub(lambda expression: f"${expression[0]}", text)


def fill_addresses(text: str, addresses: Mapping[str, str]) -> str:
    """The pass that follows one that kept `groups`. Any other expression is plain text by now."""

    def substitute(expression: re.Match[str]) -> str:
        body = expression["body"].strip()
        if expression["escape"] and body.startswith("groups["):
            return expression[0][1:]
        return addresses.get(body, expression[0])

    return _EXPRESSION.sub(substitute, text)


def _unknown(
    body: str, namespace: str, values: Mapping[str, Mapping[str, str]], keep: Collection[str]
) -> str:
    if namespace in values:
        name = body.partition(".")[2]
        return f"{show(body)} is not defined.{did_you_mean(name, values[namespace])}"
    usable = sorted({*values, *keep})
    only = f", only names in {either(usable)}" if usable else ""
    return f"{show(body)} cannot be used here{only}. For the text itself, write $${{{{ ... }}}}."
