"""YAML 1.1 into plain data, within the limits and with line numbers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml
from yaml.reader import ReaderError

from moorage.spec import limits
from moorage.spec.errors import FieldPath, Problem, SpecError, show

_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_VERBATIM = "matrix"
"""The field whose values are taken as written: 1.10 is not 1.1, nor 010 eight, nor `no` false."""


@dataclass
class Loaded:
    data: Any = None
    lines: dict[FieldPath, int] = field(default_factory=lambda: {(): 1})
    warnings: list[Problem] = field(default_factory=list)


def load(content: str | bytes) -> Loaded:
    if len(content) > limits.MAX_FILE_BYTES:
        raise SpecError([Problem((), f"larger than {limits.MAX_FILE_BYTES // 1024**2} MiB")])
    try:
        return _Loader(content).load()
    except yaml.MarkedYAMLError as error:
        raise SpecError([_syntax_problem(error)]) from None
    except ReaderError as error:
        raise SpecError([_encoding_problem(error, content)]) from None


class _Extent(NamedTuple):
    """How large a node is once its aliases are expanded."""

    values: int
    characters: int
    depth: int


# PyYAML's C loader is faster, but it can't be stopped part-way through a hostile file, and it
# differs from the one that dstack uses in what it accepts.
class _Loader(yaml.SafeLoader):
    def __init__(self, content: str | bytes) -> None:
        super().__init__(content)
        self._loaded = Loaded()
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0
        self._values_written = 0

    def load(self) -> Loaded:
        if (root := self.get_single_node()) is not None:
            self._index(root, (), _line(root))
            if isinstance(root, yaml.MappingNode):
                self.flatten_mapping(root)
                root.value = [
                    (k, _as_text(v) if k.value == _VERBATIM else v) for k, v in root.value
                ]
            self._loaded.data = self.construct_document(root)
        return self._loaded

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):
            # The scanner converts the digits of an escape such as \UFFFFFFFF without checking them.
            raise _refusal(
                "invalid YAML: a character code is out of range", self.line + 1
            ) from None

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner looks far ahead of the composer, at a cost that grows with the depth.
        if self.flow_level > limits.MAX_DEPTH:
            raise _refusal(limits.TOO_DEEP, self.line + 1)
        super().fetch_flow_collection_start(token_class)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        self._values_written += parent is not None and not is_key
        if self._values_written > limits.MAX_VALUES:
            raise _refusal(limits.TOO_MANY_VALUES, line)
        if self._depth > limits.MAX_DEPTH:
            raise _refusal(limits.TOO_DEEP, line)

        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None

        if not isinstance(event, yaml.AliasEvent):
            self._extents[node] = self._measure(node)
        elif node not in self._extents:
            raise _refusal(f"the alias {show(event.anchor)} is inside what it refers to", line)
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag in _NUMBER_TAGS and len(self.construct_scalar(node)) > limits.MAX_DIGITS:
            raise _refusal(limits.TOO_MANY_DIGITS, _line(node))
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            # This is how PyYAML fails on 2024-13-45, or on a value that doesn't suit its tag.
            kind = node.tag.rpartition(":")[2]
            raise _refusal(f"{show(node.value)} is not a valid {kind}", _line(node)) from None

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(values=0, characters=len(node.value), depth=0)
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [part for pair in node.value for part in pair] if is_mapping else node.value
        extents = [self._extents[child] for child in children]
        extent = _Extent(
            values=len(node.value) + sum(child.values for child in extents),
            characters=sum(child.characters for child in extents),
            depth=max((child.depth + 1 for child in extents), default=0),
        )
        if extent.values > limits.MAX_VALUES:
            raise _refusal(limits.TOO_MANY_VALUES, _line(node))
        if extent.characters > limits.MAX_CHARACTERS:
            raise _refusal(limits.TOO_MUCH_TEXT, _line(node))
        if extent.depth > limits.MAX_DEPTH:
            raise _refusal(limits.TOO_DEEP, _line(node))
        return extent

    def _index(self, node: yaml.Node, path: FieldPath, line: int) -> None:
        self._loaded.lines[path] = line
        if isinstance(node, yaml.SequenceNode):
            for position, item in enumerate(node.value):
                self._index(item, (*path, position), _line(item))
        elif isinstance(node, yaml.MappingNode):
            for name, (key, value) in self._entries(node, path).items():
                self._index(value, (*path, name), _line(key))
        elif node.tag in _NUMBER_TAGS and ":" in node.value and path[:1] != (_VERBATIM,):
            number = self.construct_object(node)
            message = f"YAML reads {node.value} as the number {number}; put it in quotes"
            self._loaded.warnings.append(Problem(path, message, line))

    def _entries(self, mapping: yaml.Node, path: FieldPath) -> dict[str, tuple[yaml.Node, ...]]:
        """Return the keys and values that take effect, merged ones included, by name."""
        merged: dict[str, tuple[yaml.Node, ...]] = {}
        own: dict[str, tuple[yaml.Node, ...]] = {}
        for key, value in mapping.value:
            if key.tag == _MERGE_TAG:
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in reversed(sources):
                    if isinstance(source, yaml.MappingNode):
                        merged |= self._entries(source, path)
            elif isinstance(key, yaml.ScalarNode):
                if key.value in own:
                    message = f"replaces the same key on line {_line(own[key.value][0])}"
                    self._loaded.warnings.append(Problem((*path, key.value), message, _line(key)))
                own[key.value] = (key, value)
        return merged | own


def _as_text(node: yaml.Node) -> yaml.Node:
    """A copy, since an alias may share the original with another field."""
    if isinstance(node, yaml.ScalarNode):
        tag = node.tag if node.tag == _MERGE_TAG else _TEXT_TAG
        return yaml.ScalarNode(tag, node.value, node.start_mark, node.end_mark)
    is_mapping = isinstance(node, yaml.MappingNode)
    value = [tuple(map(_as_text, each)) if is_mapping else _as_text(each) for each in node.value]
    return type(node)(node.tag, value, node.start_mark, node.end_mark)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _refusal(message: str, line: int) -> SpecError:
    return SpecError([Problem((), message, line)])


def _syntax_problem(error: yaml.MarkedYAMLError) -> Problem:
    line = error.problem_mark.line + 1 if error.problem_mark else None
    reason = error.problem or "it cannot be read"
    if reason == "but found another document":
        return Problem((), "a second YAML document starts here; a file holds only one", line)
    if reason.startswith(r"found character '\t'"):
        reason = "found a tab where only spaces are allowed"
    elif reason == "mapping values are not allowed here":
        reason = 'unexpected ":"; check the indentation, or put the value in quotes'
    elif reason.startswith("expected <block end>"):
        reason = "this line doesn't continue the ones above; check its indentation and quotes"
    elif error.context and error.context_mark and error.context_mark.line + 1 != line:
        reason += f" ({error.context} from line {error.context_mark.line + 1})"
    return Problem((), f"invalid YAML: {reason}", line)


def _encoding_problem(error: ReaderError, content: str | bytes) -> Problem:
    if error.encoding == "unicode":
        return Problem((), f"YAML does not allow the character U+{error.character:04X}")
    line = content[: error.position].count(b"\n") + 1 if isinstance(content, bytes) else None
    return Problem((), f"not valid {error.encoding.upper()}; save the file as UTF-8", line)
