#!/bin/sh
# The image's start step. The data folder is usually a new volume, and the engines are not on it.
set -eu
engines=$(cd "$(dirname "$0")/../engines" && pwd)
[ -e "$PASSWIRE_DATA_DIR/engines" ] || ln -s "$engines" "$PASSWIRE_DATA_DIR/engines"
exec "$@"
