#!/usr/bin/env bash
# Runs a command in a network namespace that has only a loopback interface. It needs no privileges where user
# namespaces are allowed.
set -euo pipefail
exec unshare --map-root-user --net bash -c 'ip link set lo up && exec "$@"' bash "$@"
