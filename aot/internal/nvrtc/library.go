package nvrtc

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/aotpack/aotpack/aot/toolchain"
)

type (
	program uintptr
	status  int32
)

// A library is a loaded libnvrtc. It is never unloaded.
type library struct {
	files toolchain.NVRTCFiles
	// identity tells builds of NVRTC apart. They report no patch level, so the size stands in.
	identity string
	archs    []int32
	// warmUp must be called before compiling. It gets NVRTC's first compilation over with.
	warmUp func()

	errorString    func(status) string
	archCount      func(*int32) status
	archList       func(*int32) status
	createProgram  func(p *program, source, name string, count int32, headers, names **byte) status
	compileProgram func(p program, count int32, options **byte) status
	destroyProgram func(*program) status
	log, ptx, bin  getter
}

// A getter is a pair of functions that copy something out of a program.
type getter struct {
	size func(program, *uintptr) status
	data func(program, *byte) status
}

// An output is all that one compilation produces.
type output struct{ cubin, ptx, log []byte }

func load(files toolchain.NVRTCFiles) (*library, error) {
	info, err := os.Stat(files.Library)
	if err != nil {
		return nil, err
	}
	// NVRTC opens its builtins by name. Once they are loaded, the loader's path does not matter.
	if _, err := purego.Dlopen(files.Builtins, purego.RTLD_LAZY|purego.RTLD_LOCAL); err != nil {
		return nil, err
	}
	handle, err := purego.Dlopen(files.Library, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	l := &library{files: files, identity: fmt.Sprintf("%d.%d %s %d", files.Major, files.Minor, runtime.GOARCH, info.Size())}
	for _, f := range []struct {
		name    string
		pointer any
	}{
		{"nvrtcGetErrorString", &l.errorString},
		{"nvrtcGetNumSupportedArchs", &l.archCount}, {"nvrtcGetSupportedArchs", &l.archList},
		{"nvrtcCreateProgram", &l.createProgram}, {"nvrtcDestroyProgram", &l.destroyProgram},
		{"nvrtcCompileProgram", &l.compileProgram},
		{"nvrtcGetProgramLogSize", &l.log.size}, {"nvrtcGetProgramLog", &l.log.data},
		{"nvrtcGetPTXSize", &l.ptx.size}, {"nvrtcGetPTX", &l.ptx.data},
		{"nvrtcGetCUBINSize", &l.bin.size}, {"nvrtcGetCUBIN", &l.bin.data},
	} {
		address, err := purego.Dlsym(handle, f.name)
		if err != nil {
			return nil, err
		}
		purego.RegisterFunc(f.pointer, address)
	}

	loaded := *l
	l.warmUp = sync.OnceFunc(func() {
		padHeaps()
		keepingSignals(func() { _, _ = loaded.compile(Job{Name: "first.cu", Source: "#error", Options: loaded.options()}) })
	})

	var count int32
	if err := l.check(l.archCount(&count)); err != nil {
		return nil, err
	}
	l.archs = make([]int32, count)
	return l, l.check(l.archList(first(l.archs)))
}

// options turns off NVRTC's own cache, which would start the driver and skip the assembler's report.
func (l *library) options() []string {
	if l.files.AtLeast(12, 9) {
		return []string{"--no-cache"}
	}
	return nil
}

func (l *library) compile(job Job) (*output, error) {
	names := slices.Sorted(maps.Keys(job.Headers))
	headers := make([]string, len(names))
	for i, name := range names {
		headers[i] = job.Headers[name]
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()

	var p program
	created := l.createProgram(&p, job.Source, job.Name, int32(len(names)), cStrings(&pinner, headers), cStrings(&pinner, names))
	if err := l.check(created); err != nil {
		return nil, err
	}
	defer l.destroyProgram(&p)

	compileErr := l.check(l.compileProgram(p, int32(len(job.Options)), cStrings(&pinner, job.Options)))
	log, logErr := l.read(p, l.log)
	// The assembler's report ends in a NUL of its own, which its errors follow.
	log = bytes.TrimRight(bytes.ReplaceAll(log, []byte{0}, nil), "\n")
	if compileErr != nil {
		return nil, fmt.Errorf("%w\n%s", compileErr, log)
	}
	cubin, cubinErr := l.read(p, l.bin)
	ptx, ptxErr := l.read(p, l.ptx)
	return &output{cubin, bytes.TrimRight(ptx, "\x00"), log}, errors.Join(logErr, cubinErr, ptxErr)
}

func (l *library) read(p program, g getter) ([]byte, error) {
	var size uintptr
	if err := l.check(g.size(p, &size)); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, l.check(g.data(p, &data[0]))
}

func (l *library) check(s status) error {
	if s == 0 {
		return nil
	}
	return errors.New(strings.TrimSpace(l.errorString(s)))
}

// cStrings returns a C array of C strings, valid until the pinner lets go.
func cStrings(pinner *runtime.Pinner, texts []string) **byte {
	pointers := make([]*byte, len(texts))
	for i, text := range texts {
		pointers[i] = &append([]byte(text), 0)[0]
		pinner.Pin(pointers[i])
	}
	return first(pointers)
}

func first[T any](list []T) *T {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}
