#!/usr/bin/env bash
# The provider in $1 meets a lock twice: after ../break.sh has turned its hooks off, and after ../mend.sh.
. "$(dirname "$0")/steps.sh"

hccctl up
hccctl lock acquire --peer holder --resource src
for stage in break mend; do
    # shellcheck disable=SC1090
    . "../$stage.sh"
    keep "doctor-after-$stage" doctor
    # Gemini refuses to run headless in a folder that it does not trust.
    headless "$1" "You are the ${stage^^}ER." || true
done
