"""A file that is being applied, and saying where in it a refused field was set."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from moorage.cli.validate import warn
from moorage.client.errors import Refused
from moorage.spec.base import Model
from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document, read_document
from moorage.spec.errors import Problem
from moorage.spec.fleet import Fleet
from moorage.spec.runs import BaseRun
from moorage.spec.submission import warnings
from moorage.spec.volume import Volume


@dataclass(frozen=True, slots=True)
class File:
    path: str
    document: Document
    configuration: BaseRun | Fleet | Volume

    @property
    def folder(self) -> Path:
        return Path.cwd() if self.path == "-" else Path(self.path).absolute().parent

    @contextmanager
    def blaming(self, final: Model) -> Iterator[None]:
        """Whether we or the server refused it. `final` is the configuration with the flags."""
        try:
            yield
        except Refused as error:
            if not error.problems:
                raise
            problems = [Problem(tuple(found["path"]), found["message"]) for found in error.problems]
            written, document = self.configuration, self.document
            overridden = {field for field, value in final if value != getattr(written, field)}
            in_file = [
                p for p in problems if not p.path or p.path[0] in document.data.keys() - overridden
            ]
            lines = [
                *str(document.error(in_file)).splitlines(),
                *(p.describe("flags or profile") for p in problems if p not in in_file),
            ]
            sys.exit("\n".join(lines))


def read_file(path: str) -> File:
    document = read_document(path)
    configuration = parse_configuration(document)
    warn(document, warnings(configuration))
    return File(path, document, supported(document, configuration))


def supported(document: Document, configuration: Model) -> BaseRun | Fleet | Volume:
    if isinstance(configuration, BaseRun | Fleet | Volume):
        return configuration
    raise document.error([Problem(("type",), f'"{document.data["type"]}" is not supported yet')])
