"""What `cogpath propose` and `cogpath blueprint` read and write. Neither stores anything."""
