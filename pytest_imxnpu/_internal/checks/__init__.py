"""`Model` and the assertions: convert, run, judge."""
