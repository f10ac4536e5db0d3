package runtime

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Package is an opened package. Each of its files is compared with the manifest when it is used,
// so a deployment may leave out those that it never uses.
type Package struct {
	manifest *plan.Manifest
	encoded  []byte // the manifest's file
	files    files
	archive  io.Closer // nil for a folder

	mu     sync.RWMutex // held for reading while files are in use
	closed bool
}

// Open opens a package, which is a folder or an .aotpkg archive, and checks its manifest.
func Open(path string) (*Package, error) {
	// An absolute path outlasts a change of the working directory.
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(absolute); err == nil && info.IsDir() {
		return open(files{fsys: os.DirFS(absolute), name: path})
	}
	return openEntry(os.DirFS(filepath.Dir(absolute)), filepath.Base(absolute), path)
}

// OpenFS is like Open for a folder or archive in fsys, which may be an embed.FS.
// The name "." means fsys itself.
func OpenFS(fsys fs.FS, name string) (*Package, error) {
	if fsys == nil {
		return nil, nilArgument("the file system")
	}
	return openEntry(fsys, name, name)
}

func openEntry(fsys fs.FS, entry, name string) (*Package, error) {
	f := files{name: name}
	info, err := fs.Stat(fsys, entry)
	switch {
	case err != nil:
		return nil, f.invalid("", err)
	case info.IsDir():
		if f.fsys, err = fs.Sub(fsys, entry); err != nil {
			return nil, f.invalid("", err)
		}
		return open(f)
	case !info.Mode().IsRegular():
		return nil, f.invalid("", errors.New("neither a folder nor a regular file"))
	}
	file, err := fsys.Open(entry)
	if err != nil {
		return nil, f.invalid("", err)
	}
	return openArchive(file, info.Size(), name)
}

func open(f files) (*Package, error) {
	m, encoded, err := plan.ReadEncoded(f.fsys)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("not an aotpack package: %w", f.invalid(plan.ManifestName, err))
	} else if err != nil {
		return nil, f.invalid(plan.ManifestName, err)
	}
	f.listed = make(map[string]*plan.File, len(m.Files))
	for _, file := range m.Files {
		f.listed[file.Path] = file
	}
	return &Package{manifest: m, encoded: encoded, files: f}, nil
}

// Close releases the package's files. Models that were loaded from it keep running.
func (p *Package) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if p.closed = true; p.archive == nil {
		return nil
	}
	return p.archive.Close()
}

// whileOpen calls f unless the package is closed, and holds off Close until f returns.
func (p *Package) whileOpen(f func() error) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.closed {
		return ErrClosed
	}
	return f()
}

// Name returns the name that the package was built with.
func (p *Package) Name() string { return p.manifest.Name }

// Architectures returns the targets that the package has kernels for, such as "sm_90a".
func (p *Package) Architectures() []string { return slices.Clone(p.manifest.Architectures) }

// FS returns the package's files, unchecked, until it is closed. With os.CopyFS it unpacks an archive.
func (p *Package) FS() fs.FS { return p.files.fsys }

// Verify compares every file of the package with its SHA-256, and names each that differs.
func (p *Package) Verify() error {
	return p.whileOpen(func() error {
		var errs []error
		for _, file := range p.manifest.Files {
			errs = append(errs, p.files.verify(file.Path))
		}
		return errors.Join(errs...)
	})
}
