#!/usr/bin/env bash
# Usage: download-debian-packages.sh SUITE OUTPUT_DIR [--with-dependencies] PACKAGE...
# Downloads packages of a Debian suite from the machine's mirror, or from DEBIAN_MIRROR, and installs nothing.
set -euo pipefail
suite=$1
mkdir -p "$2"
cd "$2"
shift 2

mirror=${DEBIAN_MIRROR:-$(apt-get update --print-uris | sed -n "s|^'\(.*/debian\)/dists/.*|\1|p" | sed -n 1p)}
[[ -n $mirror ]] || { echo "apt has no Debian mirror. Set DEBIAN_MIRROR." >&2 && exit 1; }

# A separate apt state keeps the suite out of the machine's package lists.
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists/partial,archives/partial,parts}
touch "$state/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
  -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/parts"
  -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
if [[ $1 == --with-dependencies ]]; then
  "${apt[@]}" install --download-only --no-install-recommends "${@:2}"
  mv "$state"/archives/*.deb .
else
  "${apt[@]}" download "$@"
fi
