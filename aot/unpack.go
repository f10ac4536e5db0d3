package aot

import (
	"context"
	"os"

	"github.com/aotpack/aotpack/aot/internal/folder"
	"github.com/aotpack/aotpack/runtime"
)

// Unpack checks the package at path, usually an .aotpkg, and writes it out as the folder dir. As with
// [Build], the folder appears whole or not at all, and replaces nothing but a package.
func Unpack(ctx context.Context, path, dir string) error {
	if err := folder.CheckReplaceable(dir); err != nil {
		return err
	}
	pkg, err := runtime.Open(path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	if err := pkg.Verify(); err != nil {
		return err
	}
	return folder.Replace(ctx, dir, func(staging string) error { return os.CopyFS(staging, pkg.FS()) })
}
