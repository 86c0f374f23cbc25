"""The model in the shapes of `wire`."""
