"""The report: its content, its plots and its page."""
