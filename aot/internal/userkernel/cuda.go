package userkernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

// maxRegisters is the one compiler option of a .cu file. Any other entry of a config is a macro.
const maxRegisters = "maxnreg"

// cudaConfigs serves .cu, .ptx and .cubin files.
func (s *Site) cudaConfigs() []config {
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		if name != maxRegisters {
			graph.Failf("unknown option %s; a .cu file takes only %s", name, maxRegisters)
		}
	}
	tables := s.Configs
	if len(tables) == 0 {
		tables = []map[string]any{{}}
	}
	var configs []config
	for _, table := range tables {
		own := s.evaluate(table)
		c := config{name: strings.Join(assignments(own), " "), values: s.evaluate(s.Options)}
		maps.Copy(c.values, own)
		for name := range s.Constants {
			if _, twice := own[name]; twice {
				graph.Failf("%s is both in constants and in a config", name)
			}
			c.values[name] = s.scope[name]
		}
		configs = append(configs, c)
	}
	return configs
}

func (s *Site) buildCUDA(ctx context.Context, arch embed.Arch, c config, symbol string) (*Launch, error) {
	var binary Binary
	var err error
	if s.language == cudaSource {
		binary, err = s.compileCUDA(ctx, arch, c, symbol)
	} else {
		binary, err = s.loadCompiled(arch)
	}
	if err != nil {
		return nil, err
	}
	names := s.scope.with(c.values)
	l := &Launch{
		Binary: binary, Grid: triple(names, s.Grid, "grid"),
		Block: knownTriple(names, s.Block, "block"), Cluster: knownTriple(names, s.Cluster, "cluster"),
		SharedBytes: names.integer(cmp.Or[any](s.Shared, int64(0))),
	}
	for _, arg := range s.args {
		switch {
		case arg.descriptor != nil:
			swizzle := pyexpr.Known(names.integer(cmp.Or[any](arg.descriptor.swizzle, int64(0))), "swizzle")
			l.Args = append(l.Args, s.mapArg(arg, arg.descriptor.blockSizes(names), uint32(swizzle)))
		case arg.tensor != nil:
			l.Args = append(l.Args, s.pointerArg(arg.tensor))
		case arg.value == nil:
			l.Args = append(l.Args, nullArg(arg.name))
		default:
			l.Args = append(l.Args, numberArg(arg.name, arg.value.(typed)))
		}
	}
	return l, nil
}

// compileCUDA compiles the user's file behind a few lines that define the config.
func (s *Site) compileCUDA(ctx context.Context, arch embed.Arch, c config, symbol string) (Binary, error) {
	path := s.sources[0]
	text, err := os.ReadFile(path)
	if err != nil {
		return Binary{}, err
	}
	job := nvrtc.Job{Name: filepath.Base(path), Arch: arch.String(), Headers: map[string]string{}}
	if err := s.collectHeaders(string(text), filepath.Dir(path), job.Headers); err != nil {
		return Binary{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		if name == maxRegisters {
			job.Options = append(job.Options, "--maxrregcount="+macro(name, c.values[name]))
		} else {
			job.Source += fmt.Sprintf("#define %s %s\n", name, macro(name, c.values[name]))
		}
	}
	job.Source += fmt.Sprintf("#define %s %s\n#line 1 %q\n%s", s.Entry, symbol, job.Name, strings.TrimPrefix(string(text), "\ufeff"))

	result, err := s.set.NVRTC.Compile(ctx, job)
	if err != nil {
		return Binary{}, errors.New(strings.ReplaceAll(err.Error(), "\n"+job.Name+"(", "\n"+path+"("))
	}
	arch.PTX = true
	job.Arch = arch.String()
	ptx, err := s.set.NVRTC.Compile(ctx, job)
	if err != nil {
		return Binary{}, err
	}
	m, err := readPTX(string(ptx.Image), symbol)
	if err != nil {
		return Binary{}, fmt.Errorf("%s: %s", path, strings.Replace(err.Error(), symbol, s.Entry, 1))
	}
	binary := Binary{
		Name: symbol, Image: result.Image, IsPTX: slices.Equal(result.Image, ptx.Image), Assembly: string(ptx.Image),
		Params: m.params, Resources: Resources{SpillBytes: result.SpillBytes},
		Options: assignments(c.values), SourcePath: "kernels/" + symbol + ".cu", Files: map[string][]byte{},
	}
	// The compiler's report covers the file's other kernels too, and says nothing of PTX.
	if !binary.IsPTX {
		if m, err = readCubin(binary.Image, symbol); err != nil {
			return Binary{}, err
		}
	}
	binary.Registers, binary.StaticSharedBytes = m.Registers, m.StaticSharedBytes
	binary.Files[binary.SourcePath] = []byte(job.Source)
	for name, text := range job.Headers {
		binary.Files["kernels/include/"+name] = []byte(text)
	}
	return binary, nil
}

func macro(name string, value any) string {
	switch v := value.(type) {
	case sym.Expr:
		return strconv.FormatInt(pyexpr.Known(v, name), 10)
	case float64:
		return strconv.FormatFloat(v, 'e', -1, 64)
	case bool, string:
		return fmt.Sprint(v)
	}
	graph.Failf("%s must be a plain number, a bool or text", name)
	return ""
}

var includeDirective = regexp.MustCompile(`(?m)^\s*#\s*include\s*["<]([^">\n]+)[">]`)

// collectHeaders adds the files that text includes. One that is not found may be under an #if that
// is false, so it is left for the compiler to report.
func (s *Site) collectHeaders(text, dir string, headers map[string]string) error {
	for _, directive := range includeDirective.FindAllStringSubmatch(text, -1) {
		name := directive[1]
		for _, folder := range append([]string{dir}, s.Include...) {
			header, err := os.ReadFile(filepath.Join(folder, name))
			if err != nil {
				continue
			}
			earlier, seen := headers[name]
			switch {
			case !filepath.IsLocal(name) || filepath.Clean(name) != name:
				return fmt.Errorf("#include %q cannot be copied into the package; name its folder in include instead", name)
			case seen && earlier != string(header):
				return fmt.Errorf("two different files are included as %q", name)
			case !seen:
				headers[name] = string(header)
				s.set.noteSources(filepath.Join(folder, name))
				if err := s.collectHeaders(string(header), filepath.Dir(filepath.Join(folder, name)), headers); err != nil {
					return err
				}
			}
			break
		}
	}
	return nil
}

// loadCompiled picks among the user's cubins and PTX as a package does among its own.
func (s *Site) loadCompiled(arch embed.Arch) (Binary, error) {
	binaries := map[string]Binary{}
	var offered, usable []string
	for _, path := range s.sources {
		image, err := os.ReadFile(path)
		if err != nil {
			return Binary{}, err
		}
		b := Binary{Name: s.Entry, Image: image, IsPTX: language(filepath.Ext(path)) == ptxSource}
		var m module
		if b.IsPTX {
			b.Assembly = string(image)
			m, err = readPTX(b.Assembly, s.Entry)
		} else {
			m, err = readCubin(image, s.Entry)
		}
		if err != nil {
			return Binary{}, fmt.Errorf("%s: %w", path, err)
		}
		b.Params, b.Resources = m.params, m.Resources
		b.SourcePath = "kernels/" + s.Entry + filepath.Ext(s.sources[0])
		binaries[m.arch.String()], offered = b, append(offered, m.arch.String())
		if covers(m.arch, arch) {
			usable = append(usable, m.arch.String())
		}
	}
	picked, err := embed.Pick(usable, arch.Major, arch.Minor)
	if err != nil {
		return Binary{}, fmt.Errorf("it is compiled only for %s", strings.Join(offered, ", "))
	}
	b := binaries[picked]
	b.Files = map[string][]byte{b.SourcePath: binaries[offered[0]].Image}
	return b, nil
}

// covers reports whether code runs on every device for which a package may pick arch.
func covers(code, arch embed.Arch) bool {
	switch {
	case !code.RunsOn(arch.Major, arch.Minor):
		return false
	case arch.Suffix == "a":
		return true
	case arch.PTX && arch.Suffix == "":
		return code.PTX && code.Suffix == ""
	}
	return code.Suffix != "a"
}
