package compile

import (
	"github.com/aotpack/aotpack/aot/internal/cuda"
)

// sharing says from how many kernels on that differ only in numbers, up to a role, those numbers
// become parameters. An operand costs as little in a parameter as in an instruction, and an offset
// at most an addition. A size that the compiler does not know costs some more, and a divisor many.
var sharing = []struct {
	most                  cuda.Role
	least, leastMainLoops int
}{{cuda.Divisor, 64, 64}, {cuda.Size, 32, 32}, {cuda.Offset, 8, 8}, {cuda.Operand, 3, 2}}

// shareSources gives the files of each large family one source.
func shareSources(files []*cuda.File) {
	for _, rule := range sharing {
		// Kernels that differ only in operands are no reason to give up more.
		counted := func(f *cuda.File) string { return f.Outline(cuda.Operand) }
		if rule.most == cuda.Operand {
			counted = func(f *cuda.File) string { return f.Source("") }
		}
		var rest []*cuda.File
		for _, family := range groups(files, func(f *cuda.File) string { return f.Outline(rule.most) }) {
			least := rule.least
			if family[0].HasMainLoop() {
				least = rule.leastMainLoops
			}
			if len(family) < least || len(groups(family, counted)) < least || !cuda.Share(family) {
				rest = append(rest, family...)
			}
		}
		files = rest
	}
}

// groups returns the files that have each key, in the order in which the keys first appear.
func groups(files []*cuda.File, keyOf func(*cuda.File) string) (all [][]*cuda.File) {
	places := map[string]int{}
	for _, f := range files {
		key := keyOf(f)
		if _, seen := places[key]; !seen {
			places[key], all = len(all), append(all, nil)
		}
		all[places[key]] = append(all[places[key]], f)
	}
	return all
}
