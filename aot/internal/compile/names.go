package compile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
)

var (
	wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	// Operators that say little of what a kernel does.
	plumbing = []string{"Cast", "Constant", "Expand", "Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
)

// newName names a kernel for the first few operators that it computes.
func (k *kernelSet) newName(program *loop.Program, nests loop.Kernel, suffix string) string {
	const maxWords = 3
	var words []string
	for _, origin := range nests.Origins() {
		operator := program.Sources[origin].OpType
		word := strings.ToLower(wordBreak.ReplaceAllString(strings.ReplaceAll(operator, "MatMul", "Matmul"), "${1}_$2"))
		word = strings.Trim(notInName.ReplaceAllString(word, "_"), "_")
		if word != "" && !slices.Contains(plumbing, operator) && !slices.Contains(words, word) {
			words = append(words, word[:min(len(word), 32)])
		}
	}
	if loop.Is[loop.Attention](nests[0]) {
		words = []string{"attention"}
	} else if len(words) == 0 {
		words = []string{"copy"}
	}
	base := k.Name + "_" + strings.Join(words[:min(len(words), maxWords)], "_") + "_kernel"
	name := base + suffix
	for n := 2; k.names[name]; n++ {
		name = fmt.Sprint(base, n, suffix)
	}
	k.names[name] = true
	return name
}
