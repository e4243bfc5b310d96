#!/usr/bin/env bash
# Packs kubectl-berth for each os/arch, and berth-worker for each of $ARCHES, with checksums and a krew manifest.
# Usage: dist.sh DIRECTORY URL PLATFORM...   where URL is where the archives will be served.
set -euo pipefail
mkdir -p "$1"
out=$(cd "$1" && pwd) url=$2
shift 2
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

entries= archives=()
for platform; do
  os=${platform%/*} arch=${platform#*/} dir=$scratch/$platform
  mkdir -p "$dir"
  CGO_ENABLED=${CGO_ENABLED:-0} GOOS=$os GOARCH=$arch go build -ldflags='-s -w' -o "$dir/" ./cmd/kubectl-berth
  program=$(ls "$dir")
  # Go stamps the tag, or else the commit. Outside a repository it has neither.
  version=$(go version -m "$dir/$program" | awk '$1 == "mod" {print $3}' | sed 's/^(devel)$/v0.0.0/; s/+/-/')
  [[ $os == windows ]] || ln -s kubectl-berth "$dir/kubectl_complete-berth"
  archive=kubectl-berth_${version}_${os}_$arch.tar.gz
  (cd "$dir" && tar -czf "$out/$archive" -- *)
  archives+=("$archive")
  entries+="
  - selector: {matchLabels: {os: $os, arch: $arch}}
    uri: ${url%/}/$archive
    sha256: $(sha256sum <"$out/$archive" | cut -d' ' -f1)
    bin: $program"
done

# The worker loads NVIDIA's library, so another architecture needs its C compiler.
declare -A triples=([amd64]=x86_64-linux-gnu [arm64]=aarch64-linux-gnu)
host_arch=$(go env GOHOSTARCH)
for arch in ${ARCHES-$host_arch}; do
  dir=$scratch/worker/$arch compiler=$(go env CC)
  [[ $arch == "$host_arch" ]] || compiler=${triples[$arch]}-gcc
  mkdir -p "$dir"
  CC=$compiler CGO_ENABLED=1 GOOS=linux GOARCH=$arch go build -ldflags='-s -w' -o "$dir/" ./cmd/berth-worker
  cp manifests/worker/* "$dir"
  archive=berth-worker_${version}_linux_$arch.tar.gz
  (cd "$dir" && tar -czf "$out/$archive" -- *)
  archives+=("$archive")
done

cat >"$out/berth.yaml" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: berth
spec:
  version: $version
  shortDescription: See and plan who shares which GPU
  description: Shows the cards that Berth shares and their tenants, says why a pod is waiting, and converts manifests.
  platforms:$entries
END
cp manifests/{install,fill-scheduler-name}.yaml "$out"
(cd "$out" && sha256sum "${archives[@]}" berth.yaml {install,fill-scheduler-name}.yaml >checksums.txt)
echo "Packed $version into $out."
