"""A regular package, since gpuhunt installs one of this name that would otherwise win."""
