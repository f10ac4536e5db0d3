package report

import (
	"bytes"
	"errors"
	"io/fs"
	"regexp"
	"strings"
)

// maxSourceBytes is far above the C++ of a real model, and keeps the page within a browser's reach.
const maxSourceBytes = 32 << 20

// A source is a file's text, or the reason why the page lacks it.
type source struct {
	Path   string `json:"path"`
	Text   string `json:"text"`
	Absent string `json:"absent,omitempty"`
}

func (p Package) source(path string) (source, error) {
	absent := func(reason string) (source, error) { return source{Path: path, Absent: reason}, nil }
	switch listed := p.Manifest.FileAt(path); {
	case listed == nil:
		return absent("The package was built without this source.")
	case listed.Size > maxSourceBytes:
		return absent("This file is too large to show.")
	}
	switch text, err := p.Manifest.ReadFile(p.Files, path); {
	case errors.Is(err, fs.ErrNotExist):
		return absent("This file was left out of the package.")
	case err != nil:
		return source{}, err
	case bytes.IndexByte(text, 0) >= 0:
		return absent("This kernel was supplied already compiled.")
	default:
		return source{Path: path, Text: string(text)}, nil
	}
}

// A span is the lines from its first up to, but without, its second, counted from 0.
type span [2]int

// These comments are the wrapper's. It quotes users' names, so none can start a line.
var (
	entryComment   = regexp.MustCompile(`^// =+ Entry \w+ =+$`)
	variantComment = regexp.MustCompile(`^// ---- Variant (\w+),`)
	launchComment  = regexp.MustCompile(`^  // Launch \d+:`)
)

type variantKey struct {
	entry int
	name  string
}

// launchLines finds each launch in a package's C++, by its variant. A project without headings for its
// entries has only one.
func launchLines(text string) map[variantKey][]span {
	spans := map[variantKey][]span{}
	variant, entries, first := variantKey{}, 0, -1
	for i, line := range strings.Split(text, "\n") {
		switch heading := variantComment.FindStringSubmatch(line); {
		case entryComment.MatchString(line):
			entries++
		case heading != nil:
			variant = variantKey{max(entries-1, 0), heading[1]}
		case launchComment.MatchString(line):
			first = i
		case first >= 0 && (line == "" || line == "}"):
			spans[variant], first = append(spans[variant], span{first, i}), -1
		}
	}
	return spans
}
