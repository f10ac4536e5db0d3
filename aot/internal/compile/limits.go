package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

const tooLarge = "a tensor would have more than 2^31 elements, which needs a package whose every dimension has a --dim"

// addLimits guards what the launches' 32-bit indices take for granted.
func (e *entry) addLimits(launches []launch) {
	for _, l := range launches {
		if l.Kernel == nil {
			continue
		}
		for _, slack := range l.Limits {
			if !slices.ContainsFunc(e.limits, func(tighter sym.Expr) bool { return tighter == slack || sym.LessEqual(tighter, slack) }) {
				e.limits = append(e.limits, slack)
				e.Guards = append(e.Guards, &plan.Guard{Slack: e.expr(slack), Message: tooLarge})
			}
		}
	}
}
