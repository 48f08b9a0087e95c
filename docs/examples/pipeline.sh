#!/bin/sh
# Three stages, submitted at once. Each starts when the one before has succeeded, and
# if one fails, those after it end as dependency_failed. Needs a cluster: `muster dev`.
set -e
stage() { muster run --cpus 0.25 --memory 64MiB "$@"; }

stage --detach --name prepare -- sleep 1
stage --detach --name train --after prepare --array 0-3 -- sleep 1
stage --name report --after train -- true
