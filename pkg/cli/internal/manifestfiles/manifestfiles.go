// Package manifestfiles reads the files that --filename names, and writes edited files back.
package manifestfiles

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// stdinPath is the value of --filename that stands for standard input.
const stdinPath = "-"

// Flags are --filename and --recursive.
type Flags struct {
	Filenames []string
	Recursive bool
}

// AddFlags registers the flags.
func (f *Flags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.Filenames, "filename", "f", nil, "Files or directories of manifests, or - for standard input.")
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Read the directories of -f recursively.")
}

// ReadsStdin reports whether one of the files is standard input.
func (f *Flags) ReadsStdin() bool {
	return slices.Contains(f.Filenames, stdinPath)
}

// ReadInputs returns the content of each file, and of each YAML or JSON file in each directory.
func (f *Flags) ReadInputs(stdin io.Reader) ([]manifesttree.Input, error) {
	var inputs []manifesttree.Input
	var errs []error
	for _, filename := range f.Filenames {
		read, err := f.readPath(filename, stdin)
		if err != nil {
			errs = append(errs, fmt.Errorf("reading %s: %w", filename, err))
		}
		inputs = append(inputs, read...)
	}
	return inputs, errors.Join(errs...)
}

// Load reads and parses the files.
func (f *Flags) Load(stdin io.Reader) (*manifesttree.Tree, error) {
	inputs, err := f.ReadInputs(stdin)
	if err != nil {
		return nil, err
	}
	return manifesttree.Load(inputs)
}

func (f *Flags) readPath(path string, stdin io.Reader) ([]manifesttree.Input, error) {
	if path == stdinPath {
		content, err := io.ReadAll(stdin)
		return []manifesttree.Input{{Path: "stdin", Content: content, IsExplicit: true}}, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return f.readDirectory(path)
	}
	content, err := os.ReadFile(path)
	return []manifesttree.Input{{Path: path, Content: content, IsExplicit: true}}, err
}

func (f *Flags) readDirectory(directory string) ([]manifesttree.Input, error) {
	var inputs []manifesttree.Input
	err := fs.WalkDir(os.DirFS(directory), ".", func(relativePath string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && relativePath != "." && (!f.Recursive || entry.Name() == ".git") {
			return fs.SkipDir
		}
		if entry.IsDir() || !hasManifestExtension(relativePath) {
			return nil
		}
		path := filepath.Join(directory, relativePath)
		// A dangling link, or a named pipe that would block, is not a manifest.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // The file is skipped.
		}
		content, err := os.ReadFile(path)
		inputs = append(inputs, manifesttree.Input{Path: path, Content: content})
		return err
	})
	return inputs, err
}

func hasManifestExtension(path string) bool {
	return slices.Contains(resource.FileExtensions, strings.ToLower(filepath.Ext(path)))
}

// PrintSkipped writes one line about the files that are not manifests, if there are any.
func PrintSkipped(errOut io.Writer, skipped []*manifesttree.File) error {
	if len(skipped) == 0 {
		return nil
	}
	var paths []string
	for _, file := range skipped {
		paths = append(paths, file.Path)
	}
	return printers.PrintLinef(errOut, "Skipped %s without a manifest, such as templates, encrypted or unrelated files: %s",
		display.FormatCount(len(paths), "file"), display.FormatList(paths))
}

// Edit is the new text of a file.
type Edit struct {
	File *manifesttree.File
	Text string
}

// Overwrite writes each edit to its file, in the encoding and with the line endings that the file had.
func Overwrite(edits []Edit) error {
	var errs []error
	for _, edit := range edits {
		if err := overwriteFile(edit); err != nil {
			errs = append(errs, fmt.Errorf("writing %s: %w", edit.File.Path, err))
		}
	}
	return errors.Join(errs...)
}

// overwriteFile replaces a file, atomically where the platform allows. It preserves permissions and symbolic links.
func overwriteFile(edit Edit) error {
	content, err := yamledit.EncodeFile(edit.Text, edit.File.Content)
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(edit.File.Path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	return maybe.WriteFile(target, content, info.Mode().Perm())
}

// Print writes the texts of edits as one YAML stream.
func Print(out io.Writer, edits []Edit) error {
	var stream strings.Builder
	for index, edit := range edits {
		if index > 0 && !strings.HasPrefix(edit.Text, "---") {
			stream.WriteString("---\n")
		}
		stream.WriteString(edit.Text)
	}
	if _, err := io.WriteString(out, stream.String()); err != nil {
		return fmt.Errorf("writing the output: %w", err)
	}
	return nil
}
