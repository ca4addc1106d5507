"""The steps that analyse a run's scored answers, by subject. An ingest finds every step in this package."""
