// Package toolchain finds the programs and libraries that aotpack drives, and fetches the ones
// that a machine lacks.
//
// It is not a supported API. It cannot be internal, since the simulator and the command import it
// as well as the compiler.
package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Settings say what may be done about a missing tool.
type Settings struct {
	// Offline forbids fetching it.
	Offline bool
	// Log, if not nil, is told of a fetch before it starts, and of one that is done without.
	Log io.Writer
}

func (s Settings) logf(format string, args ...any) {
	if s.Log != nil {
		fmt.Fprintf(s.Log, format+"\n", args...)
	}
}

// CXX returns the path of the host's C++ compiler: $CXX, or else the first on the PATH that
// has C++17.
func CXX() (string, error) {
	if name := os.Getenv("CXX"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("CXX is %q, which is not a program", name)
		}
		return path, nil
	}
	for path := range onPath("c++", "g++", "clang++") {
		if exec.Command(path, "-std=c++17", "-include", "charconv", "-E", "-x", "c++", os.DevNull).Run() == nil {
			return path, nil
		}
	}
	if path := firstOnPath("c++", "g++", "clang++"); path != "" {
		return "", fmt.Errorf("%s cannot compile C++17; install a newer g++ or clang++, or set CXX", path)
	}
	return "", errors.New("no C++ compiler was found; install g++ or clang++, or set CXX")
}

// CMake returns the path of cmake: the first on the PATH that packages accept, or else a fetched one.
func CMake(ctx context.Context, s Settings) (string, error) {
	if path := firstSince(ctx, "cmake", 3, 18); path != "" {
		return path, nil
	}
	return pinnedCMake.obtain(ctx, s)
}

// BuildTool returns the path of the program that CMake is to drive: a ninja or make from the PATH
// that CMake accepts, or else a fetched ninja.
func BuildTool(ctx context.Context, s Settings) (string, error) {
	if path := firstSince(ctx, "ninja", 1, 5); path != "" {
		return path, nil
	}
	if path := firstOnPath("make"); path != "" {
		return path, nil
	}
	return pinnedNinja.obtain(ctx, s)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+`)

// firstSince returns the first program of that name on the PATH that runs, and reports the given
// version or a later one.
func firstSince(ctx context.Context, name string, major, minor int) string {
	for path := range onPath(name) {
		var version [2]int
		text := versionPattern.FindString(strings.Join(outputLines(ctx, path, "--version"), " "))
		if _, err := fmt.Sscanf(text, "%d.%d", &version[0], &version[1]); err == nil && slices.Compare(version[:], []int{major, minor}) >= 0 {
			return path
		}
	}
	return ""
}

// onPath yields every program on the PATH that has one of the names, those of the first name first.
func onPath(names ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range names {
			for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
				if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) && !yield(path) {
					return
				}
			}
		}
	}
}

func firstOnPath(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// outputLines runs a program that may well be missing, and returns what it printed if it succeeded.
func outputLines(ctx context.Context, program string, args ...string) []string {
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}
