"""The report of an audit, and the descriptions in words that it shares with the command line."""
