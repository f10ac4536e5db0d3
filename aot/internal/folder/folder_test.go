package folder

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

type fileTree map[string]string

func (files fileTree) write(dir string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			return err
		}
	}
	return nil
}

// writeAsPackage writes the files with a manifest that lists them.
func (files fileTree) writeAsPackage(dir string) error {
	m := proto.CloneOf(emptyPlan)
	for name, text := range files {
		sum := sha256.Sum256([]byte(text))
		m.Files = append(m.Files, &plan.File{Path: name, Size: int64(len(text)), Sha256: sum[:]})
	}
	encoded, err := plan.Encode(m)
	return errors.Join(err, files.write(dir), fileTree{plan.ManifestName: string(encoded)}.write(dir))
}

var emptyPlan = &plan.Manifest{
	Name:          "empty",
	Architectures: []string{"sm_80"},
	Entries:       []*plan.Entry{{Name: "main", Exprs: []*plan.Expr{{}}, Variants: []*plan.Variant{{Name: "only", Architectures: []string{"sm_80"}}}}},
}

// check compares all that is below dir, manifests aside.
func (files fileTree) check(t *testing.T, dir string) {
	t.Helper()
	got := fileTree{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != plan.ManifestName {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			got[name] = string(data)
		}
		return err
	})
	if err != nil || !maps.Equal(got, files) {
		t.Errorf("the folder holds %v (%v), want %v", got, err, files)
	}
}

func oldPackage(t *testing.T, additions fileTree) (parent, dir string) {
	t.Helper()
	parent = t.TempDir()
	dir = filepath.Join(parent, "p")
	if err := errors.Join(Replace(t.Context(), dir, fileTree{"src/old": "1"}.writeAsPackage), additions.write(dir)); err != nil {
		t.Fatal(err)
	}
	return parent, dir
}

func TestRebuildKeepsTheUsersFilesAndNothingElse(t *testing.T) {
	parent, dir := oldPackage(t, fileTree{"build/cache": "mine", "src/app": "mine", "../" + scratch.Prefix + "killed/package/f": ""})
	link := filepath.Join(parent, "link")
	if err := errors.Join(os.Symlink(dir, link), Replace(t.Context(), link, fileTree{"new": "2"}.writeAsPackage)); err != nil {
		t.Fatal(err)
	}
	fileTree{"p/new": "2", "p/build/cache": "mine", "p/src/app": "mine"}.check(t, parent)
}

func TestFailedRebuildChangesNothing(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	good := fileTree{"new": "2"}.writeAsPackage
	for want, test := range map[string]struct {
		ctx       context.Context
		additions fileTree
		fill      func(string) error
	}{
		"disk full":       {t.Context(), nil, func(dir string) error { return errors.Join(good(dir), errors.New("disk full")) }},
		"canceled":        {cancelled, nil, good},
		"needs its place": {t.Context(), fileTree{"new": "mine"}, good},
		"has changed":     {t.Context(), fileTree{"src/old": "edited"}, good},
	} {
		parent, dir := oldPackage(t, test.additions)
		if err := Replace(test.ctx, dir, test.fill); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		kept := fileTree{"p/src/old": "1"}
		for name, text := range test.additions {
			kept["p/"+name] = text
		}
		kept.check(t, parent)
	}
}

func TestOnlyPackagesAndEmptyFoldersAreReplaced(t *testing.T) {
	for _, files := range []fileTree{{"p": "a file"}, {"p/thesis": "mine"}, {"p/thesis": "mine", "p/manifest.pb": "another tool's"}} {
		parent := t.TempDir()
		if err := files.write(parent); err != nil {
			t.Fatal(err)
		}
		if err := Replace(t.Context(), filepath.Join(parent, "p"), fileTree{}.writeAsPackage); err == nil {
			t.Errorf("%v was replaced", files)
		}
		delete(files, "p/manifest.pb")
		files.check(t, parent)
	}
	empty := t.TempDir()
	if err := Replace(t.Context(), empty, fileTree{"new": "2"}.writeAsPackage); err != nil {
		t.Fatal(err)
	}
	fileTree{"new": "2"}.check(t, empty)
}

func TestRacingBuildsLeaveOneWholePackage(t *testing.T) {
	for range 10 {
		parent := t.TempDir()
		dir := filepath.Join(parent, "p")
		var group sync.WaitGroup
		for _, name := range []string{"a", "b", "c", "d"} {
			group.Go(func() {
				err := errors.Join(CheckReplaceable(dir), Replace(t.Context(), dir, fileTree{"src/" + name: name}.writeAsPackage))
				if err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		winner, err := os.ReadDir(filepath.Join(dir, "src"))
		if err != nil {
			t.Fatal(err)
		}
		fileTree{"p/src/" + winner[0].Name(): winner[0].Name()}.check(t, parent)
	}
}
