package aot

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestUnpackNeedsAFolder(t *testing.T) {
	archive, _ := filepath.Abs("../runtime/testdata/prices.aotpkg")
	t.Chdir(t.TempDir())
	if err := Unpack(t.Context(), archive, ""); err == nil || !strings.Contains(err.Error(), "no folder") {
		t.Errorf("got %v", err)
	}
}
