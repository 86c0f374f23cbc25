"""What lasts: tables, queries, migrations, and the files of output and uploads."""
