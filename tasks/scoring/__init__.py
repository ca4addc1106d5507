"""What a calibration says about each script: in an ingest, an amendment or a classroom."""
