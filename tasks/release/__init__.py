"""The end of a run: checking, storing and announcing it, and later amending or exporting it."""

REPORT_PAGE = "/cogpath/report"  # on a server that cogpath starts; its data has the same path in the API
