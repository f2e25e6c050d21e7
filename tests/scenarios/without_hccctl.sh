#!/usr/bin/env bash
# The provider in $1 edits after the hccctl that its settings name has been deleted, and after it has been damaged.
. "$(dirname "$0")/steps.sh"

mkdir ../installed
cp "$(command -v hccctl)" ../installed
../installed/hccctl up
rm ../installed/hccctl
headless "$1" "You are the FIRST."

printf '#!/bin/sh\necho garbage; echo garbage >&2; exit 101\n' >../installed/hccctl
chmod +x ../installed/hccctl
headless "$1" "You are the SECOND."
