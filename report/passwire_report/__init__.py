"""The trace view: one self-contained page, for the client and the server alike."""
