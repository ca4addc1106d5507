VERSION = "0.2.0"  # of cogpath and its engine; part of every fingerprint
FORMAT = 2  # of the files in a warehouse
