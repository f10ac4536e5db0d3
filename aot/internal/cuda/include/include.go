// Package include holds the headers that kernels include.
package include

import (
	"embed"
	"io/fs"
	"maps"
	"strings"
	"sync"
)

//go:embed aotpack/*.cuh
var files embed.FS

// Headers returns the text of every header, keyed by the name in its directive: "aotpack/prelude.cuh".
func Headers() map[string]string { return maps.Clone(headers()) }

// Closure returns the headers that source includes, directly or not.
func Closure(source string) map[string]string {
	found := map[string]string{}
	for pending := []string{source}; len(pending) > 0; pending = pending[1:] {
		for line := range strings.Lines(pending[0]) {
			rest, ok := strings.CutPrefix(line, `#include "`)
			if !ok {
				continue
			}
			if name, _, _ := strings.Cut(rest, `"`); found[name] == "" && headers()[name] != "" {
				found[name], pending = headers()[name], append(pending, headers()[name])
			}
		}
	}
	return found
}

var headers = sync.OnceValue(func() map[string]string {
	texts := map[string]string{}
	// Neither call can fail on embedded files.
	names, _ := fs.Glob(files, "aotpack/*.cuh")
	for _, name := range names {
		text, _ := files.ReadFile(name)
		texts[name] = string(text)
	}
	return texts
})
