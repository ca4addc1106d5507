"""The version of cogpath, and of its stored format."""

VERSION = "0.4.0"  # of cogpath and its engine; part of every fingerprint
FORMAT = 3  # of the files in a warehouse
