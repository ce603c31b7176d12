"""The Passwire server. It imports no engine: those live in worker processes."""
