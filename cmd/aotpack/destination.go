package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime"
)

// A fileKind is what a command writes, and so all that it may replace.
type fileKind struct {
	name      string
	describes func(path string) bool
}

var (
	// A safetensors file is a header's length, which is below 4 GiB, and then the header in JSON.
	safetensorsKind = fileKind{"a safetensors file", startsLike(`^.{1,4}\x00{4}\{\s*["}]`)}
	npzKind         = fileKind{"a .npz file", startsLike(`^PK(\x03\x04.*\.npy|\x05\x06)`)}
	savedStepKind   = fileKind{"a launch that --save wrote", startsLike(`^.{1,4}\x00{4}\{("(expected|got):|\})`)}
	reportKind      = fileKind{"a report of aotpack's", startsLike(`^<!doctype html>.*Content-Security-Policy.*<title>.* · aotpack</title>`)}
	archiveKind     = fileKind{"an archive that aotpack can open", func(path string) bool {
		pkg, err := runtime.Open(path)
		return err == nil && pkg.Close() == nil
	}}
)

// startsLike recognises a regular file by its first few kilobytes.
func startsLike(pattern string) func(path string) bool {
	start := regexp.MustCompile("(?s)" + pattern)
	return func(path string) bool {
		if !hasContents(path) {
			return false
		}
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		head, err := io.ReadAll(io.LimitReader(file, 4096))
		return err == nil && start.Match(head)
	}
}

// hasContents reports whether writing to path would lose something, as it cannot in a pipe or a device.
func hasContents(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

func (k fileKind) checkReplaceable(path string) error {
	if hasContents(path) && !k.describes(path) {
		return fmt.Errorf("%s is not %s, so it will not be overwritten; remove it or choose another name", path, k.name)
	}
	return nil
}

// checkDestination refuses to write over the package, another file that the command reads, or a file
// of another kind.
func (p *openPackage) checkDestination(path string, kind fileKind, alsoRead ...string) error {
	destination, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if destination.IsDir() {
		return fmt.Errorf("%s is a folder; name a file", path)
	}
	read := append(alsoRead, p.path, filepath.Join(p.path, plan.ManifestName))
	for _, file := range p.manifest.Files {
		read = append(read, filepath.Join(p.path, file.Path))
	}
	for _, other := range read {
		if info, err := os.Stat(other); err == nil && os.SameFile(destination, info) {
			return fmt.Errorf("%s is one of the files that this command reads, so it will not be overwritten", path)
		}
	}
	return kind.checkReplaceable(path)
}
