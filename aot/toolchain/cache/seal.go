package cache

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aotpack/aotpack/aot/plan"
)

// sealName is the file in an entry's folder that has a checksum of the others. A library
// that is cut short would crash the process that loads it.
const sealName = ".aotpack-seal"

// seal records a checksum of the files in dir.
func seal(dir string) error {
	sum, err := treeSum(dir)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, sealName), []byte(sum), 0o600)
}

// isIntact reports whether dir was sealed, and has not changed since.
func isIntact(dir string) bool {
	sealed, err := os.ReadFile(filepath.Join(dir, sealName))
	if err != nil {
		return false
	}
	sum, err := treeSum(dir)
	return err == nil && sum == string(sealed)
}

func treeSum(dir string) (string, error) {
	sum := plan.NewChecksum()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || name == sealName {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		size, err := io.Copy(sum, file)
		fmt.Fprintf(sum, "%q %d\n", name, size)
		return err
	})
	return fmt.Sprintf("crc32c %08x\n", sum.Sum32()), err
}
