#!/usr/bin/env bash
# Builds programs as they were at a commit: build-release.sh COMMIT DIRECTORY PROGRAM..., with DIRECTORY relative to the repository.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$1
output_directory=$PWD/$2
shift 2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "Commit $commit is not in this checkout, so $* cannot be built. In a shallow clone, run 'git fetch --unshallow' first." >&2
  exit 1
fi
source_directory=$(mktemp -d)
trap 'rm -rf "$source_directory"' EXIT
git archive "$commit" | tar -x -C "$source_directory"

for program; do
  # The tags are those of build.sh, so that the build cache serves the dependencies that have not changed.
  tags=
  [[ $program != berth-agent ]] || tags=nri_no_wasm,grpcnotrace
  go build -C "$source_directory" -buildvcs=false -tags="$tags" -ldflags='-s -w' -o "$output_directory/" "./cmd/$program"
done
