#!/usr/bin/env bash
# Usage: amp.sh FIRST.nam SECOND.nam IN.wav OUT.wav
# Plays a WAV file through one capture, and from its middle on through another of the same architecture.
set -euo pipefail
example=$(dirname "${BASH_SOURCE[0]}")

benday compile "$1" --bound steps=128 --loadable-weights -o amp.o
benday convert "$2" -o second.weights
"${CC:-cc}" -O2 -I. "$example/amp.c" amp.o -lm -o amp
./amp second.weights "$3" "$4"
