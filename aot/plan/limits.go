package plan

import "fmt"

// These limits lie well above real models. They bound the time and memory that it takes to decode
// and check a manifest. docs/security.md lists them.
const (
	MaxManifestBytes = 32 << 20
	MaxFiles         = 1 << 16

	maxRecords       = 1 << 22 // in all tables; two bytes can encode one that takes hundreds in memory
	maxArchitectures = 64      // the bits of an archSet
	maxEntries       = 64
	maxDims          = 1 << 10
	maxPorts         = 1 << 13 // of each kind
	maxRank          = 32
	maxExprs         = 1 << 18
	maxVariants      = 1 << 12
	maxConditions    = 1 << 10 // of a variant
	maxNesting       = 16      // of loops and branches
	maxUnrolled      = 1 << 20 // steps of a run
	maxStopTokens    = 1 << 10
	maxNameBytes     = 1 << 10 // of an identifier or a dimension
	maxPathBytes     = 512
	maxPathLevels    = 16
	maxKernelBytes   = 64 << 20 // of an image or a source, which are read whole
)

func checkManifestSize(size int64) error {
	if size > MaxManifestBytes {
		return fmt.Errorf("the manifest has %d bytes, and the limit is %d", size, MaxManifestBytes)
	}
	return nil
}

func (c *checker) limit(what string, count, limit int) bool {
	return count <= limit || c.require(false, "it has %d %s, and the limit is %d", count, what, limit)
}

// tables bounds the lists whose lengths multiply the work of other checks, over all entries together.
func (c *checker) tables() {
	m := c.m
	c.at("package")
	c.limit("architectures", len(m.Architectures), maxArchitectures)
	c.limit("entries", len(m.Entries), maxEntries)
	total := func(count func(*Entry) int) (sum int) {
		for _, e := range m.Entries {
			sum += count(e)
		}
		return sum
	}
	c.limit("dimensions", total(func(e *Entry) int { return len(e.Dims) + len(e.Measured) }), maxDims)
	c.limit("inputs", total(func(e *Entry) int { return len(e.Inputs) + len(e.FixedInputs) }), maxPorts)
	c.limit("outputs", total(func(e *Entry) int { return len(e.Outputs) }), maxPorts)
	c.limit("states", total(func(e *Entry) int { return len(e.States) }), maxPorts)
	c.limit("expressions", total(func(e *Entry) int { return len(e.Exprs) }), maxExprs)
	c.limit("variants", total(func(e *Entry) int { return len(e.Variants) }), maxVariants)
	c.limit("files", len(m.Files), MaxFiles)
}
