"""The end of a run: checking its results, storing it, and announcing it."""

REPORT_PAGE = "/cogpath/report"  # on a server that cogpath starts; its data has the same path in the API
