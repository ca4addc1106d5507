VERSION = "0.1.0"  # of cogpath and its engine; part of every fingerprint
FORMAT = 1  # of the files in a warehouse
