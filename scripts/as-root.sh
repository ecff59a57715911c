#!/bin/sh
# Runs a command as root: through sudo, unless the caller is root already.
set -eu

if [ "$(id -u)" -eq 0 ]; then
	exec "$@"
fi
if ! command -v sudo >/dev/null; then
	echo "$0: this needs root, and there is no sudo: $*" >&2
	exit 1
fi
exec sudo -- "$@"
