"""The `passwire` command."""
