#!/bin/sh
# Pins the newest versions that the oldest supported Python can use, for giveway and for each
# benchmark peer. Needs uv on the PATH; `make constraints` sees to that.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

pin() {
    file=$1
    shift
    set -- --quiet --no-header --no-annotate "$@"
    uv pip compile --python-version 3.11 "$@" >"$scratch/pins"
    # The same pins must hold on a newer Python.
    uv pip compile --python-version 3.13 --constraints "$scratch/pins" "$@" >/dev/null
    cp "$scratch/pins" "$file"
}

pin constraints.txt --all-extras pyproject.toml
for needs in benchmarks/peers/*.in; do
    pin "${needs%.in}.txt" "$needs"
done
