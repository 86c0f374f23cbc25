"""Pure decisions: values in, values out, with no clock, database or await."""
