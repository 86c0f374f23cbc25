#!/bin/sh
# Shuts the machine down once it has had no job, and no word from a server, for so long.
# The agent touches the activity file at each request, and each job holds a shared lock on it.
limit_seconds=$1 activity=$2

step=$((limit_seconds / 20 + 1))
[ "$step" -le 30 ] || step=30
quiet=0 before=
while :; do
  exec 9>>"$activity"
  if flock -n 9; then now=$(stat -c %y "$activity"); else now=busy; fi
  # Sleeps are counted and dates only told apart, so a jump of the clock changes nothing.
  if [ "$now" = busy ] || [ "$now" != "$before" ]; then quiet=0; else quiet=$((quiet + step)); fi
  before=$now
  if [ "$quiet" -ge "$limit_seconds" ]; then
    echo "No job and no word from a Moorage server for ${quiet}s: shutting down."
    shutdown -h now 9>&-
  fi
  exec 9>&-
  sleep "$step"
done
