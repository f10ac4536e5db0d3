package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// An NVRTCFiles is an installation of NVRTC.
type NVRTCFiles struct {
	Library string
	// Builtins is the library that NVRTC opens by name when it first compiles.
	Builtins     string
	Major, Minor int
	// StandsInFor is the pinned version, if this one was found and is used only for want of that.
	StandsInFor string
}

// AtLeast reports whether the installation is of the given version or a later one.
func (f NVRTCFiles) AtLeast(major, minor int) bool {
	return f.compare(NVRTCFiles{Major: major, Minor: minor}) >= 0
}

func (f NVRTCFiles) compare(other NVRTCFiles) int {
	return cmp.Or(cmp.Compare(f.Major, other.Major), cmp.Compare(f.Minor, other.Minor))
}

// NVRTC finds NVRTC. The setting, or else $AOTPACK_NVRTC, names the library or a folder that
// holds it, and is final. Without one, the pinned version is sought in the usual places, and then
// fetched. A later one is the last resort, since its kernels need a later driver; an earlier one
// lacks some of the default architectures.
func NVRTC(ctx context.Context, setting string, s Settings) (NVRTCFiles, error) {
	if setting = cmp.Or(setting, os.Getenv("AOTPACK_NVRTC")); setting != "" {
		return namedNVRTC(setting)
	}
	tools, err := cache.Open(cache.Tools)
	if err != nil {
		return NVRTCFiles{}, err
	}
	var later []NVRTCFiles
	for root := range nvrtcRoots(ctx, tools) {
		for _, files := range nvrtcUnder(root) {
			if order := files.compare(pinnedNVRTCVersion); order == 0 {
				return files, nil
			} else if order > 0 {
				files.StandsInFor = pinnedNVRTC.version
				later = append(later, files)
			}
		}
	}
	if len(later) == 0 {
		library, err := pinnedNVRTC.obtain(ctx, s)
		if err != nil {
			return NVRTCFiles{}, err
		}
		return namedNVRTC(library)
	}
	standIn := later[0]
	if s.Offline {
		return standIn, nil
	}
	library, err := pinnedNVRTC.obtainIfPossible(ctx, s, tools)
	if err == nil {
		return namedNVRTC(library)
	} else if ctx.Err() != nil {
		return NVRTCFiles{}, ctx.Err()
	}
	s.logf("using NVRTC %d.%d at %s, whose kernels need a later driver than those of %s: %v",
		standIn.Major, standIn.Minor, standIn.Library, standIn.StandsInFor, err)
	return standIn, nil
}

func namedNVRTC(path string) (NVRTCFiles, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return NVRTCFiles{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return NVRTCFiles{}, fmt.Errorf("cannot use NVRTC: %w", err)
	}
	if info.IsDir() {
		if found := nvrtcUnder(path); len(found) > 0 {
			return slices.MaxFunc(found, NVRTCFiles.compare), nil
		}
		return NVRTCFiles{}, fmt.Errorf("%s holds no libnvrtc.so with its libnvrtc-builtins.so", path)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return NVRTCFiles{}, err
	}
	for _, files := range nvrtcIn(filepath.Dir(path)) {
		if candidate, err := os.Stat(files.Library); err == nil && os.SameFile(info, candidate) {
			return files, nil
		}
	}
	return NVRTCFiles{}, fmt.Errorf("%s is not a libnvrtc.so with its libnvrtc-builtins.so beside it", path)
}

// nvrtcRoots yields the folders to search: those that the user chose first, and last those that
// take another process to learn of.
func nvrtcRoots(ctx context.Context, tools *cache.Cache) iter.Seq[string] {
	fetchedRoots := func(ctx context.Context) []string {
		if library, ok := pinnedNVRTC.cached(ctx, tools); ok {
			return []string{filepath.Dir(library)}
		}
		return nil
	}
	return func(yield func(string) bool) {
		for _, source := range []func(context.Context) []string{environmentRoots, fetchedRoots, loaderRoots, pythonRoots} {
			for _, root := range source(ctx) {
				if filepath.IsAbs(root) && !yield(root) {
					return
				}
			}
		}
	}
}

func environmentRoots(context.Context) []string {
	roots := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")}
	roots = append(roots, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...)
	return append(roots, os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"))
}

func loaderRoots(ctx context.Context) []string {
	var roots []string
	for _, line := range outputLines(ctx, cmp.Or(firstOnPath("ldconfig"), "/sbin/ldconfig"), "-p") {
		if name, path, ok := strings.Cut(line, " => "); ok && strings.Contains(name, "libnvrtc.so") {
			roots = append(roots, filepath.Dir(path))
		}
	}
	return append(roots, "/usr/local/cuda")
}

func pythonRoots(ctx context.Context) []string {
	// An empty entry is the current folder, which may be a download.
	return outputLines(ctx, firstOnPath("python3", "python"), "-c", `import sys; print(sys.prefix, *filter(None, sys.path), sep="\n")`)
}

// Where toolkits, conda environments, virtual environments and site-packages keep NVRTC.
var nvrtcFolders = []string{".", "lib64", "lib", "targets/*/lib", "nvidia/*/lib", "lib/python*/site-packages/nvidia/*/lib"}

// nvrtcUnder lists the installations below root.
func nvrtcUnder(root string) []NVRTCFiles {
	var found []NVRTCFiles
	for _, pattern := range nvrtcFolders {
		for _, dir := range glob(root, pattern) {
			found = append(found, nvrtcIn(dir)...)
		}
	}
	return found
}

// nvrtcIn lists the installations in dir. The builtins' name gives the version, so that a library
// that is too old is never loaded.
func nvrtcIn(dir string) []NVRTCFiles {
	var found []NVRTCFiles
	for _, builtins := range glob(dir, "libnvrtc-builtins.so.*") {
		files := NVRTCFiles{Builtins: builtins}
		if _, err := fmt.Sscanf(filepath.Base(builtins), "libnvrtc-builtins.so.%d.%d", &files.Major, &files.Minor); err != nil {
			continue
		}
		files.Library = filepath.Join(dir, fmt.Sprintf("libnvrtc.so.%d", files.Major))
		if _, err := os.Stat(files.Library); err == nil {
			found = append(found, files)
		}
	}
	return found
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// glob matches pattern below dir, whose own name is not a pattern.
func glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern)) // The patterns are well formed.
	return paths
}
