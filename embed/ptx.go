package embed

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// PTX is a module that the driver compiles.
type PTX struct {
	// Text has no comments.
	Text string
	Arch Arch
	// Driver is the oldest that loads it.
	Driver Version
}

var (
	ptxComment = regexp.MustCompile(`/(?:/[^\n]*|\*(?s:.*?)\*/)`)
	ptxVersion = regexp.MustCompile(`\.version\s+(\d\d?)\.(\d\d?)`)
	ptxTarget  = regexp.MustCompile(`\.target\s+(sm_\w+)`)
	// ptxShared gives a sized variable's alignment, lanes, bits, name and dimensions.
	ptxShared = regexp.MustCompile(`\.shared\s+(?:\.align\s+(\d+)\s+)?(?:\.v(\d)\s*)?\.[a-z]+(\d+)\s+([\w$%]+)\s*((?:\[\s*\d+\s*\]\s*)*);`)
	ptxName   = regexp.MustCompile(`[\w$%]+`)
)

// ReadPTX parses a module's directives.
func ReadPTX(text string) (*PTX, error) {
	p := &PTX{Text: ptxComment.ReplaceAllString(text, "")}
	target := ptxTarget.FindStringSubmatch(p.Text)
	if target == nil {
		return nil, errors.New("it is not PTX: there is no .target directive")
	}
	var err error
	if p.Arch, err = ParseArch(target[1]); err != nil {
		return nil, err
	}
	p.Arch.PTX = true
	p.Driver = p.Arch.driverFor(p.release())
	return p, nil
}

// release returns the CUDA version that brought the module's version of PTX.
func (p *PTX) release() Version {
	version := ptxVersion.FindStringSubmatch(p.Text)
	if version == nil {
		return OldestDriver
	}
	major, minor := number(version[1], 0), number(version[2], 0)
	if major == 8 && minor > 5 { // CUDA 12.6 brought none
		minor++
	}
	return cuda(major+4, minor)
}

// StaticSharedBytes returns the size of the shared variables that a kernel, or any device function
// of the module, uses.
func (p *PTX) StaticSharedBytes(entry string) (total int) {
	text := p.withoutOtherKernels(entry)
	for _, v := range ptxShared.FindAllStringSubmatch(text, -1) {
		if isUnused := strings.Count(text, v[4]) == 1; isUnused {
			continue
		}
		element := number(v[2], 1) * number(v[3], 8) / 8
		bytes, alignment := element, max(number(v[1], element), 1)
		for _, size := range ptxName.FindAllString(v[5], -1) {
			bytes = min(bytes*number(size, 1), math.MaxInt32)
		}
		total = min((total+alignment-1)/alignment*alignment+bytes, math.MaxInt32)
	}
	return total
}

func (p *PTX) withoutOtherKernels(entry string) string {
	parts := strings.Split(p.Text, ".entry")
	for i, part := range parts {
		if i > 0 && ptxName.FindString(part) != entry {
			parts[i] = afterBlock(part)
		}
	}
	return strings.Join(parts, "")
}

// afterBlock returns what follows the first brace's partner.
func afterBlock(text string) string {
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return text[i+1:]
			}
		}
	}
	return ""
}

// number reads digits, up to a bound that keeps a product of two within an int.
func number(digits string, ifEmpty int) int {
	if digits == "" {
		return ifEmpty
	}
	n, _ := strconv.ParseInt(digits, 10, 24) // the largest on overflow
	return int(n)
}
