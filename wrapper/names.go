package wrapper

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"unicode"

	"github.com/aotpack/aotpack/aot/plan"
)

//go:embed reserved.txt
var reservedText string

var (
	reservedForVariables, reservedForModels = readReserved()

	separators = regexp.MustCompile(`[^A-Za-z0-9]+`)
	plainPath  = regexp.MustCompile(`^[A-Za-z0-9_./-]*$`)
)

// readReserved returns the words above the line of dashes in reserved.txt, and all of its words.
func readReserved() (upper, all map[string]bool) {
	text := regexp.MustCompile(`#.*`).ReplaceAllString(reservedText, "")
	above, _, _ := strings.Cut(text, "---")
	return wordSet(above), wordSet(text)
}

func wordSet(text string) map[string]bool {
	set := map[string]bool{}
	for _, word := range strings.Fields(text) {
		set[word] = true
	}
	return set
}

// Identifier makes text into a name for a model that is safe in C, C++, CMake and file names:
// ASCII words joined by single underscores, and never a keyword. It leaves such a name unchanged.
func Identifier(text string) string { return identifier(text, "model", reservedForModels) }

// WeightsSymbol returns the symbol through which the generated code reaches the model's weights.
func WeightsSymbol(m *plan.Manifest) string { return Identifier(m.GetName()) + "_weights" }

// checkNames refuses the names that C and CMake cannot carry.
func checkNames(m *plan.Manifest) error {
	if safe := Identifier(m.Name); safe != m.Name {
		return fmt.Errorf("%q cannot name a model in C, C++ and CMake; %q can", m.Name, safe)
	}
	for _, e := range m.Entries {
		for _, port := range portsOf(e) {
			if strings.ContainsRune(port.Name, 0) {
				return fmt.Errorf("the name %q holds a NUL character, which a C string cannot; rename it in the model", port.Name)
			}
		}
	}
	if path := m.Weights.GetPath(); !plainPath.MatchString(path) {
		return fmt.Errorf("%q cannot name the weights' file in CMake", path)
	}
	return nil
}

// identifier keeps the ASCII words of text, and adds the word kind where they alone will not do.
func identifier(text, kind string, reserved map[string]bool) string {
	name := strings.Trim(separators.ReplaceAllString(text, "_"), "_")
	switch {
	case name == "":
		return kind
	case unicode.IsDigit(rune(name[0])):
		return kind + "_" + name
	case reserved[strings.ToLower(name)]:
		return name + "_" + kind
	}
	return name
}

// A namer hands out distinct C++ identifiers. They are in lower case, which keeps them apart from
// macros and from the runtime's types and constants.
type namer struct {
	taken map[string]bool
	last  map[string]int // the last number that was added to a name
}

// longestName bounds identifiers made from users' text. The end of a path says the most.
const longestName = 48

func newNamer(taken string) *namer { return &namer{wordSet(taken), map[string]int{}} }

func (n *namer) clone() *namer { return &namer{maps.Clone(n.taken), maps.Clone(n.last)} }

func (n *namer) name(text, kind string) string {
	base := identifier(strings.ToLower(text), kind, reservedForVariables)
	for len(base) > longestName {
		_, rest, _ := strings.Cut(strings.TrimPrefix(base, kind+"_"), "_")
		base = identifier(rest, kind, reservedForVariables)
	}
	name := base
	for n.taken[name] {
		n.last[base]++
		name = fmt.Sprintf("%s_%d", base, n.last[base]+1)
	}
	n.taken[name] = true
	return name
}
