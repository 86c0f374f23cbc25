"""Reading YAML: the forms that files come in, their lines and their limits."""

import pytest

from moorage.spec import limits
from moorage.spec.configuration import CONFIGURATION, parse_configuration
from moorage.spec.document import Document, read_document
from moorage.spec.errors import Problem, SpecError
from moorage.spec.validation import validate

CLEAN = """\
type: task
commands:
  - |
    echo é
    ls
resources: {cpu: 1, memory: 2GB}
"""
SAME_AS_CLEAN = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "comments and markers": f"# a\n---\n{CLEAN}# b\n...\n",
    "merge keys": CLEAN.replace("{cpu: 1,", "{<<: [&a {cpu: 1, memory: 9}, *a, {cpu: 3}],"),
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=list(SAME_AS_CLEAN))
def test_the_form_of_a_file_does_not_matter(content):
    assert Document(content).data == Document(CLEAN).data


def test_lines_follow_merges_and_fall_back_to_what_is_written():
    document = Document("# a\nbase: &base\n  x: 1\n  y: 2\nuse:\n  <<: *base\n  y:\n    - a\n")
    paths = [(), ("use",), ("use", "x"), ("use", "y"), ("use", "y", 0), ("use", "z", 3)]
    assert [document.line_of(path) for path in paths] == [2, 5, 3, 7, 8, 5]


def test_a_repeated_key_takes_its_last_value_with_a_warning():
    document = Document("a: 1\na: 2")
    assert document.data == {"a": 2}
    assert document.warnings == [Problem(("a",), "replaces the same key on line 1", 2)]


def chain(first, link, length):
    links = (f"k{i}: &k{i} {link.replace('*', f'*k{i - 1}')}" for i in range(1, length))
    return "\n".join([f"k0: &k0 {first}", *links])


REFUSED = {
    "large file": (b"#" * (limits.MAX_FILE_BYTES + 1), " larger than 1 MiB"),
    "deep brackets": ("[" * 100_000, f"1: {limits.TOO_DEEP}"),
    "deep blocks": ("- " * 100_000, f"1: {limits.TOO_DEEP}"),
    "deep by aliases": (chain("[a]", "[*]", 100), f"33: {limits.TOO_DEEP}"),
    "alias bomb": (chain("[a]", "[*, *, *, *, *, *, *, *, *]", 10), f"6: {limits.TOO_MANY_VALUES}"),
    "merge bomb": (chain("{a: b}", "{<<: [*, *, *, *, *]}", 14), f"8: {limits.TOO_MANY_VALUES}"),
    "text bomb": (chain("a" * 10_000, "[*, *, *, *, *, *]", 6), f"5: {limits.TOO_MUCH_TEXT}"),
    "recursive alias": ("a: &a [*a]", '1: the alias "a" is inside what it refers to'),
    "long number": ("a: " + "9" * 5000, f"1: {limits.TOO_MANY_DIGITS}"),
    "impossible date": ("a: 2024-13-45", '1: "2024-13-45" is not a valid timestamp'),
    "value that doesn't suit its tag": ("a: !!bool x", '1: "x" is not a valid bool'),
    "Python object": (
        "a: !!python/name:os.getcwd",
        "1: invalid YAML: could not determine a constructor for the tag"
        " 'tag:yaml.org,2002:python/name:os.getcwd'",
    ),
    "escape beyond Unicode": (
        r'a: "\UFFFFFFFF"',
        "1: invalid YAML: a character code is out of range",
    ),
    "tab": ("a:\n\tb: 1", "2: invalid YAML: found a tab where only spaces are allowed"),
    "unclosed quote": (
        'a: "b\nc: d\n',
        "3: invalid YAML: found unexpected end of stream"
        " (while scanning a quoted scalar from line 1)",
    ),
    "two documents": (
        "a: 1\n---\nb: 2",
        "2: a second YAML document starts here; a file holds only one",
    ),
    "Latin-1": ("a: 1\nb: é\n".encode("latin-1"), "2: not valid UTF-8; save the file as UTF-8"),
    "raw NUL": ("a: \0", " YAML does not allow the character U+0000"),
    "escaped NUL": (
        'type: task\nimage: "a\\0"',
        "2: image: text may not contain the character U+0000",
    ),
}


@pytest.mark.parametrize(("content", "expected"), REFUSED.values(), ids=list(REFUSED))
def test_refused_file(content, expected):
    with pytest.raises(SpecError) as refused:
        parse_configuration(Document(content, "a.yml"))
    assert str(refused.value) == f"a.yml:{expected}"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


REFUSED_JSON = {
    "nesting": ({"commands": nested(5000)}, f"commands: {limits.TOO_DEEP}"),
    "many values": ({"commands": ["a"] * limits.MAX_VALUES}, limits.TOO_MANY_VALUES),
    "much text": ({"name": "a" * limits.MAX_CHARACTERS}, limits.TOO_MUCH_TEXT),
    "nan": ({"max_price": float("nan")}, "max_price: expected a finite number, got nan"),
    "inf as text": ({"max_price": "inf"}, 'max_price: expected a finite number, got "inf"'),
    "long number": ({"nodes": 10**5000}, f"nodes: {limits.TOO_MANY_DIGITS}"),
    "absurd count": ({"nodes": 10**12}, "nodes: expected at most 1000000000, got 1000000000000"),
    "absurd size": (
        {"resources": {"disk": "1e999GB"}},
        'resources.disk: expected at most 1000000000GB, got "1e999GB"',
    ),
    "absurd duration": (
        {"max_duration": "99999w"},
        'max_duration: expected at most 1000000000 seconds, got "99999w"',
    ),
    "lone surrogate": (
        {"commands": ["\ud800"]},
        "commands[0]: text may not contain the character U+D800",
    ),
    "NUL in a key": ({"env": {"A\0": "b"}}, "env: text may not contain the character U+0000"),
}


@pytest.mark.parametrize(("fields", "expected"), REFUSED_JSON.values(), ids=list(REFUSED_JSON))
def test_refused_json(fields, expected):
    with pytest.raises(SpecError) as refused:
        validate(CONFIGURATION, {"type": "task", "image": "a", **fields})
    assert str(refused.value) == expected


def test_the_list_of_mistakes_is_bounded():
    with pytest.raises(SpecError) as refused:
        validate(CONFIGURATION, {"type": "task", **{f"key{i}": 1 for i in range(20_000)}})
    assert len(refused.value.problems) == limits.MAX_PROBLEMS


@pytest.mark.parametrize(
    ("name", "reason"), [("absent.yml", "no such file or directory"), ("", "is a directory")]
)
def test_unreadable_file(tmp_path, name, reason):
    with pytest.raises(SpecError) as refused:
        read_document(str(tmp_path / name))
    assert str(refused.value) == f"{tmp_path / name}: cannot be read: {reason}"
