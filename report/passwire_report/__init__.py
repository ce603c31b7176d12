"""Views of a trace: the page, the timing table, diffs and Perfetto's format. Nothing does I/O."""
