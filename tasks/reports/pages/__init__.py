"""The HTML reports, each of which fills a template from `tasks/reports/templates/`."""
