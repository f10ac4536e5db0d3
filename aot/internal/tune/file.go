package tune

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

// A Key names one decision of the compiler.
type Key struct {
	Kernel       string `toml:"kernel"`
	Shape        string `toml:"shape"`
	Architecture string `toml:"architecture"`
}

func (k Key) String() string { return fmt.Sprintf("%s (%s)", k.Kernel, k.Shape) }

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kernel, other.Kernel), cmp.Compare(k.Shape, other.Shape), cmp.Compare(k.Architecture, other.Architecture))
}

// A Record is the config that won a decision on one kind of GPU.
type Record struct {
	Key
	GPU    string `toml:"gpu"`
	Config string `toml:"config"`
	// Microseconds is the time of all its launches in one run of the model.
	Microseconds float64 `toml:"microseconds"`
	Binary
}

// A Binary identifies the compiled kernels that a decision led to.
type Binary struct {
	Compiler string `toml:"compiler"`
	// SHA256 is that of the image or, if there are several kernels, of their images end to end.
	SHA256 string `toml:"sha256"`
}

// A File is a list of records. Files merge by concatenation: of records with one key, the last counts.
type File struct {
	Records []Record `toml:"tuned"`
}

// ReadFile takes a missing file for an empty one.
func ReadFile(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a tuning file: %w", path, err)
	}
	return f, nil
}

// renamedConfig matches the earlier names of the float32 configs, which keep their tiles.
var renamedConfig = regexp.MustCompile(`^tf32x3_([a-z]+_[0-9x]+)(_stages\d+)?`)

// Parse reads a file's text. It ignores keys that a later release may add to a record.
func Parse(data []byte) (*File, error) {
	var f File
	if err := toml.Unmarshal(data, &f); err != nil {
		return nil, err
	}
	var all map[string]any
	if _ = toml.Unmarshal(data, &all); len(all) > 0 && all["tuned"] == nil {
		return nil, errors.New("it has no [[tuned]] table")
	}
	for i, r := range f.Records {
		if strings.HasPrefix(r.Kernel, "aotpack::") {
			f.Records[i].Config = renamedConfig.ReplaceAllString(r.Config, "bf16x6_$1")
		}
	}
	return &f, nil
}

// Find returns the record that counts for a key: the last of those whose estimates are nearest.
func (f *File) Find(key Key) (found Record, ok bool) {
	wanted, estimate := key.withoutEstimate()
	least := math.MaxInt
	for _, r := range f.Records {
		if k, e := r.withoutEstimate(); k == wanted && max(e-estimate, estimate-e) <= least {
			found, ok, least = r, true, max(e-estimate, estimate-e)
		}
	}
	return found, ok
}

// estimatedCost matches where a built-in kernel's shape counts the instructions of its hook.
var estimatedCost = regexp.MustCompile(`(epilogue=|scores=\d+,)(\d+)`)

// withoutEstimate parts k from a number that tells kernels apart, but that another release may make smaller or larger.
func (k Key) withoutEstimate() (Key, int) {
	match := estimatedCost.FindStringSubmatch(k.Shape)
	if match == nil || !strings.HasPrefix(k.Kernel, "aotpack::") {
		return k, 0
	}
	estimate, _ := strconv.Atoi(match[2])
	k.Shape = strings.Replace(k.Shape, match[0], match[1], 1)
	return k, estimate
}

// Add replaces what the same GPU recorded for the same keys, and keeps other GPUs' records before it.
func (f *File) Add(records []Record) {
	for _, r := range records {
		f.Records = append(slices.DeleteFunc(f.Records, func(old Record) bool { return old.Key == r.Key && old.GPU == r.GPU }), r)
	}
	slices.SortStableFunc(f.Records, func(a, b Record) int { return a.compare(b.Key) })
}

// CheckReplaceable refuses a file that [Update] would rewrite without some of its contents. Notes that
// are all comments read as a file with no records, and other tables are skipped.
func CheckReplaceable(path string) error {
	data, _ := os.ReadFile(path) // ReadFile reports one that cannot be read.
	var all map[string]any
	if len(bytes.TrimSpace(data)) > 0 && (toml.Unmarshal(data, &all) != nil || len(all) != 1 || all["tuned"] == nil) {
		return fmt.Errorf("%s holds more than [[tuned]] tables, so it will not be overwritten", path)
	}
	return nil
}

// Update adds records to the file at path as it is now, since another build may have written it
// during the tuning. The file is replaced whole or not at all.
func Update(path string, records []Record) (*File, error) {
	defer scratch.LockFolder(filepath.Dir(scratch.Target(path)))()
	f, err := ReadFile(path)
	if err := cmp.Or(err, CheckReplaceable(path)); err != nil {
		return nil, err
	}
	f.Add(records)
	return f, scratch.WriteFile(path, func(w io.Writer) error {
		const header = "# Written by aotpack build --tune. To merge such files, concatenate them: later records win.\n\n"
		_, err := io.WriteString(w, header)
		return cmp.Or(err, toml.NewEncoder(w).Encode(f))
	})
}
