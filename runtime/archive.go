package runtime

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime/internal/archive"
)

// openArchive takes over file.
func openArchive(file fs.File, size int64, name string) (p *Package, err error) {
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	f := files{name: name}
	contents, ok := file.(io.ReaderAt)
	if !ok {
		data, err := io.ReadAll(file)
		if err != nil {
			return nil, f.invalid("", err)
		}
		contents, size = bytes.NewReader(data), int64(len(data))
	}
	if f.fsys, err = archive.Open(contents, size); err != nil {
		return nil, f.invalid("", err)
	}
	if p, err = open(f); err != nil {
		return nil, err
	}
	p.archive = file
	if err := p.files.checkAllListed(); err != nil {
		return nil, err
	}
	return p, nil
}

// checkAllListed keeps an archive from carrying a file that nothing would verify before it is unpacked.
func (f files) checkAllListed() error {
	return fs.WalkDir(f.fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != plan.ManifestName && f.listed[path] == nil {
			err = errors.New("the manifest does not list it")
		}
		return f.invalid(path, err)
	})
}

// WriteArchive writes the package as one .aotpkg file, which Open and OpenFS read without unpacking.
// It checks each file as it goes. The same package always gives the same bytes.
func (p *Package) WriteArchive(ctx context.Context, w io.Writer) error {
	if w == nil {
		return nilArgument("the writer")
	}
	return p.whileOpen(func() error {
		out := archive.NewWriter(cancellableWriter{ctx, w})
		entry, err := out.Create(plan.ManifestName)
		if err == nil {
			_, err = entry.Write(p.encoded)
		}
		for _, file := range p.manifest.Files {
			if err != nil {
				break
			}
			if entry, err = out.Create(file.Path); err == nil {
				err = p.files.copy(entry, file.Path)
			}
		}
		if err != nil {
			return err
		}
		return out.Close()
	})
}

type cancellableWriter struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellableWriter) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(data)
}
