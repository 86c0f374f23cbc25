"""The YAML format: models, shorthand grammars and errors with line numbers."""
