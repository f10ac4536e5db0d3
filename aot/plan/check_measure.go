package plan

import "slices"

// MeasureBytes is the size of what a measure reads from each of its buffers.
const MeasureBytes = 8

func (c *checker) measured() {
	for _, d := range c.e.Measured {
		c.dim(d)
		c.require(c.m.Generation == nil, "it depends on data, which no size of a package that generates may")
		c.index("node", d.Node, len(c.m.Nodes))
	}
}

// measure checks a step that binds dimensions, and lets the steps after it use them.
func (c *checker) measure(in *scope, m *Measure, depth int) {
	c.require(depth == 0, "a measure lies inside another step")
	c.require(len(m.Buffers) > 0, "a measure is empty")
	for _, b := range m.Buffers {
		c.index("buffer", b, len(in.variant.Buffers))
	}
	c.known += len(m.Buffers)
	c.sizeExprs(m.WorkspaceBytes)
}

// stages checks that v measures every dimension, and that no stage touches a buffer before it has
// its place and size.
func (c *checker) stages(v *Variant) {
	c.inEntry("variant %q", v.Name)
	if !c.require(c.known == len(c.e.Measured), "it measures %d of %d dimensions", c.known, len(c.e.Measured)) || c.err != nil || c.known == 0 {
		return
	}
	for _, stage := range v.Stages() {
		c.known = stage.Known
		for _, index := range stage.Buffers() {
			b := v.Buffers[index]
			c.inEntry("variant %q, buffer %q", v.Name, b.Name)
			if c.buffer(b); b.Space == Buffer_OUTPUT {
				c.sizeExprs(c.e.Outputs[b.Index].Shape...)
			}
		}
	}
}

// buffersOf returns the buffers that have a place during a stage of v.
func (e *Entry) buffersOf(v *Variant, stage Stage) (buffers []*Buffer) {
	if len(e.Measured) == 0 {
		return v.Buffers
	}
	for _, index := range slices.Compact(slices.Sorted(slices.Values(stage.Buffers()))) {
		buffers = append(buffers, v.Buffers[index])
	}
	return buffers
}
