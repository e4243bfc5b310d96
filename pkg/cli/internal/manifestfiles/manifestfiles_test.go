package manifestfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/berth-sh/berth/test/fixture"
)

func TestReadInputsSelectsManifestsOfDirectory(t *testing.T) {
	directory := t.TempDir()
	files := fstest.MapFS{"a.yaml": {}, "b.JSON": {}, "notes.txt": {}, "apps/c.yml": {}, ".git/d.yaml": {}}
	fixture.RequireNoError(t, os.CopyFS(directory, files), os.Symlink("missing", filepath.Join(directory, "dangling.yaml")))
	testCases := map[string]struct {
		flags    Flags
		expected string
	}{
		"directory":           {flags: Flags{Filenames: []string{directory}}, expected: "a.yaml b.JSON"},
		"recursive directory": {flags: Flags{Filenames: []string{directory}, Recursive: true}, expected: "a.yaml c.yml b.JSON"},
		"file of any name":    {flags: Flags{Filenames: []string{filepath.Join(directory, "notes.txt"), "-"}}, expected: "notes.txt stdin"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			inputs, err := testCase.flags.ReadInputs(strings.NewReader(""))

			var fileNames []string
			for _, input := range inputs {
				fileNames = append(fileNames, filepath.Base(input.Path))
			}
			fixture.RequireNoError(t, err, fixture.CheckEqual(strings.Join(fileNames, " "), testCase.expected))
		})
	}
}

func TestReadInputsNamesEveryMissingFile(t *testing.T) {
	flags := Flags{Filenames: []string{"first.yaml", "second.yaml"}}

	_, err := flags.ReadInputs(nil)

	fixture.RequireNoError(t, fixture.CheckErrorContains(err, "reading first.yaml", "reading second.yaml"))
}

func TestOverwriteKeepsLinkPermissionsAndLineEndings(t *testing.T) {
	directory := t.TempDir()
	targetPath := filepath.Join(directory, "target.yaml")
	linkPath := filepath.Join(directory, "link.yaml")
	fixture.RequireNoError(t, os.WriteFile(targetPath, []byte("a: 1\r\n"), 0o600), os.Symlink(targetPath, linkPath))
	tree, err := (&Flags{Filenames: []string{linkPath}}).Load(nil)
	fixture.RequireNoError(t, err)

	fixture.RequireNoError(t, Overwrite([]Edit{{File: tree.Files[0], Text: "a: 2\n"}}))

	content, readErr := os.ReadFile(targetPath)
	info, statErr := os.Stat(targetPath)
	fixture.RequireNoError(t, readErr, statErr)
	fixture.RequireNoError(t, fixture.CheckEqual(string(content), "a: 2\r\n"), fixture.CheckEqual(info.Mode().Perm(), 0o600))
}

func TestPrintSeparatesDocumentsOnce(t *testing.T) {
	var output strings.Builder

	err := Print(&output, []Edit{{Text: "a: 1\n"}, {Text: "b: 2\n"}, {Text: "---\nc: 3\n"}})

	fixture.RequireNoError(t, err, fixture.CheckEqual(output.String(), "a: 1\n---\nb: 2\n---\nc: 3\n"))
}
