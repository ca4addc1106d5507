"""The steps of the flows, the study file and the reports."""
