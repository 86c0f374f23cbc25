"""What clients and the server agree on: the REST shapes, and the files in `MOORAGE_HOME`.

Ids are UUIDs and times are ISO 8601. Fields that dstack lacks are marked as ours.
"""
