//go:build node

package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/fstest"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// testImageName is the image that fixture.NewPod refers to. containerd adds the default registry to the name.
const testImageName = "test:latest"

// imageConfigFormat takes the architecture and the layer's digest. Like NVIDIA's CUDA images, the image requests every
// NVIDIA card through its environment.
const imageConfigFormat = `{
	"architecture": %q,
	"os": "linux",
	"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
	"config": {
		"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"],
		"Cmd": ["sh", "-c", "trap exit TERM; busybox sleep 9999 & wait"]
	}
}`

// importTestImage builds testImageName from BusyBox and extraFiles, and imports it into containerd.
func (n *testNode) importTestImage(extraFiles map[string][]byte) {
	busyboxPath, err := exec.LookPath("busybox")
	n.RequireNoError(err)
	_, err = runCtr(buildTestImage(n.t, busyboxPath, extraFiles), "images", "import", "--local", "-")
	n.RequireNoError(err)
}

// buildTestImage returns an archive of testImageName, which consists of a static BusyBox and extraFiles.
func buildTestImage(t *testing.T, busyboxPath string, extraFiles map[string][]byte) []byte {
	busybox, err := os.ReadFile(busyboxPath)
	RequireNoError(t, err)
	files := map[string][]byte{
		"bin/busybox": busybox,
		"bin/sh":      busybox,
	}
	maps.Copy(files, extraFiles)

	layer := createTarArchive(t, files)
	const manifestFormat = `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`
	return createTarArchive(t, map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": fmt.Appendf(nil, manifestFormat, testImageName),
		"config.json":   fmt.Appendf(nil, imageConfigFormat, runtime.GOARCH, sha256.Sum256(layer)),
	})
}

// createTarArchive returns an archive of executable files.
func createTarArchive(t *testing.T, contentsByPath map[string][]byte) []byte {
	files := fstest.MapFS{}
	for filePath, content := range contentsByPath {
		files[filePath] = &fstest.MapFile{Data: content, Mode: 0o755}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	RequireNoError(t, writer.AddFS(files), writer.Close())
	return archive.Bytes()
}

// importBerthImage builds the Dockerfile on a base image that has only this machine's C library, and imports the result
// as localhost/berth:test.
func (n *testNode) importBerthImage() {
	build := exec.Command("bash", "-euo", "pipefail", "-c", `
		buildah() { command buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs "$@"; }
		base=$(buildah from scratch)
		for library in $(ldd bin/linux-*/berth-* 2>/dev/null | grep -o '/lib[^ :]*\.so[^ :]*' | sort -u); do
			buildah copy "$base" "$(realpath "$library")" "$library"
		done
		buildah commit "$base" base
		buildah build --isolation chroot --pull-never --build-arg BASE_IMAGE=localhost/base --tag berth .
		buildah push berth "docker-archive:$WORK/image.tar:localhost/berth:test"
		ctr --namespace k8s.io images import --local "$WORK/image.tar"`)
	build.Dir = harness.RepositoryRoot()
	build.Env = append(os.Environ(), "WORK="+n.t.TempDir())
	if output, err := build.CombinedOutput(); err != nil {
		n.t.Fatalf("building the image: %v\n%s", err, output)
	}
}
