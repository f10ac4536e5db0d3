package plan

import (
	_ "embed"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

//go:embed testdata/generation.txtpb
var generatorText []byte

// A generator is that plan, with names for its parts.
type generator struct {
	*Manifest
	prefill, decode *Entry
	loop            *Loop
	branch          *Branch
	launch          *Launch
}

func newGenerator(t *testing.T) generator {
	t.Helper()
	m := new(Manifest)
	if err := prototext.Unmarshal(generatorText, m); err != nil {
		t.Fatal(err)
	}
	loop := m.Main().Variants[0].Steps[0].GetLoop()
	branch := loop.Body[0].GetBranch()
	return generator{m, m.Entries[0], m.Entries[1], loop, branch, branch.Then[0].GetLaunch()}
}

// nest puts so many more loops of one trip around the body of the generator's.
func (g generator) nest(levels int) {
	for range levels {
		g.loop.Body = []*Step{(&Loop{Count: one, Body: g.loop.Body}).Step()}
	}
}

func TestCheckOfEntriesStepsAndGeneration(t *testing.T) {
	const sixteen, theDim = 2, 3 // expressions
	deepest := newGenerator(t)
	if deepest.nest(maxNesting - 3); decodeResealed(t, deepest.Manifest) != nil {
		t.Fatal(decodeResealed(t, deepest.Manifest))
	}
	for want, damage := range map[string]func(generator){
		"it has no entry":                       func(g generator) { g.Entries = nil },
		"65 entries":                            func(g generator) { g.Entries = slices.Repeat(g.Entries[:1], maxEntries+1) },
		"8193 states":                           func(g generator) { g.decode.States = slices.Repeat(g.decode.States, maxPorts) },
		`entry "prefill" appears twice`:         func(g generator) { g.decode.Name = "prefill" },
		`sample "s": there is no entry 2`:       func(g generator) { g.Samples = []*Sample{{Name: "s", Entry: 2}} },
		`entry "decode", states: their names`:   func(g generator) { g.decode.States[0].Name = "other" },
		`entry "decode", variants: sm_80 needs`: func(g generator) { g.decode.Variants = nil },
		"there is no state 1":                   func(g generator) { g.decode.Variants[0].Buffers[0].Index = 1 },
		"lie outside the 1 of its memory":       func(g generator) { g.prefill.States[0].Shape[1] = one },

		"a step is empty":                func(g generator) { g.branch.Else[0].Kind = nil },
		"there is no expression 9":       func(g generator) { g.loop.Count = 9 },
		"there is no buffer 7":           func(g generator) { g.branch.Predicate = 7 },
		"there is no buffer 8":           func(g generator) { g.branch.Else[0].GetLoop().Predicate = new(uint32(8)) },
		`the predicate "flag" is empty`:  func(g generator) { g.prefill.Variants[0].Buffers[1].Bytes = zero },
		"there is no enclosing loop 1":   func(g generator) { g.launch.Args[1].Value = &Arg_Trip{1} },
		"has no trip's number":           func(g generator) { g.loop.Predicate = new(uint32(1)) },
		"launch 1: its grid needs three": func(g generator) { g.decode.Variants[0].Launches()[1].Grid = nil },
		"does not divide grid":           func(g generator) { g.launch.Cluster = []uint32{2, 1, 1} },
		"unrolls to more than 1048576":   func(g generator) { g.loop.Body, g.prefill.Dims[0].Max = nil, 1<<50 },
		"17 levels of steps":             func(g generator) { g.nest(maxNesting - 2) },
		"nested past the limit":          func(g generator) { g.nest(1000) },

		"generation: there is no entry 2":  func(g generator) { g.Generation.Decode = 2 },
		"context 0":                        func(g generator) { g.Generation.Context = 0 },
		"id 16 is outside":                 func(g generator) { g.Generation.StopTokens[0] = 16 },
		"top-p must be":                    func(g generator) { g.Generation.TopP = float32(math.NaN()) },
		"must have one dimension":          func(g generator) { g.prefill.Dims[0].Min = 2 },
		"top_k int64[1] top_p float32[1]":  func(g generator) { g.prefill.Inputs = g.prefill.Inputs[:5] },
		"must be [logits float32[1 17]":    func(g generator) { g.Generation.Vocabulary = 17 },
		`entry "prefill": its inputs must`: func(g generator) { g.Generation.Decode = 0 },
		"must alias":                       func(g generator) { g.decode.Outputs[OutputNext].AliasesInput = nil },
		"must be constant, and start with": func(g generator) { g.prefill.States[0].Shape[0] = theDim },
		"a row of prefill's":               func(g generator) { g.decode.States[0].Shape[0] = sixteen },
		"17 bytes are not a multiple of 16": func(g generator) {
			g.prefill.Exprs, g.prefill.States[0].Shape[1] = append(g.prefill.Exprs, &Expr{Value: 17}), 4
		},
	} {
		g := newGenerator(t)
		damage(g)
		wantError(t, decodeResealed(t, g.Manifest), want)
	}
}

// listen makes the generator's prompt features of a shape.
func (g generator) listen(shape ...uint32) {
	g.Generation.Encodes, g.prefill.Dims, g.prefill.Exprs[3] = true, nil, &Expr{Value: 2}
	g.prefill.Inputs[InputIDs] = &Port{Name: FeaturesName, Dtype: g.prefill.Inputs[InputTopP].Dtype, Shape: shape}
}

func TestCheckOfEncodedPrompts(t *testing.T) {
	const sixteen = 2 // an expression
	for want, change := range map[string]func(generator){
		"leaves no room":                   func(g generator) { g.Generation.Encodes, g.Generation.Context = true, 1 },
		"features must be constant":        func(g generator) { g.listen() },
		"must be constant, and start with": func(g generator) { g.listen(sixteen, one) },
		"must be [features float32[1 16]":  func(g generator) { g.listen(one, sixteen); g.prefill.Inputs[InputIDs].Dtype = 7 },
		"must be [ids int64[1 -1]":         func(g generator) { g.prefill.Inputs[InputIDs].Name = FeaturesName },
		"must have one dimension":          func(g generator) { g.listen(one, sixteen); g.Generation.Encodes = false },
	} {
		g := newGenerator(t)
		change(g)
		wantError(t, decodeResealed(t, g.Manifest), want)
	}
	g := newGenerator(t)
	g.Generation.Encodes, g.Generation.Context = true, 4
	if err := decodeResealed(t, g.Manifest); err != nil || g.MaxPrompt() != 8 || g.FeatureShape() != nil {
		t.Errorf("with ids: %v, prompts of %d, features %v", err, g.MaxPrompt(), g.FeatureShape())
	}
	g.listen(one, sixteen)
	if err := decodeResealed(t, g.Manifest); err != nil || g.MaxPrompt() != 0 || !slices.Equal(g.FeatureShape(), []int64{1, 16}) {
		t.Errorf("with features: %v, prompts of %d, features %v", err, g.MaxPrompt(), g.FeatureShape())
	}
}

func TestWhatALaterReleaseAddsToAnEntryIsRefused(t *testing.T) {
	extend := func(m proto.Message) {
		m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	}
	for _, add := range []func(generator){
		func(g generator) { extend(g.decode) },
		func(g generator) { extend(g.Generation) },
		func(g generator) { extend(g.launch.Args[0]) },
		func(g generator) { g.branch.Else[0].Kind = nil; extend(g.branch.Else[0]) },
		func(g generator) { g.decode.Variants[0].Buffers[0].Space = 9 },
		func(g generator) { g.decode.Exprs[0].Op = 99 },
	} {
		g := newGenerator(t)
		add(g)
		wantError(t, decodeResealed(t, g.Manifest), "upgrade aotpack")
	}
}

func TestTextOfSteps(t *testing.T) {
	const want = `plan generator for sm_80
generate with prefill and decode: vocabulary 16, context 8
  temperature 0, top_k 0, top_p 1, repetition_penalty 1, stop_tokens [15], max_tokens 0

entry prefill
dim "tokens" 1:2:8
state "cache" uint8[1, 16]

variant only for sm_80
  workspace 16
  %0 "cache" = 16 bytes of state 0
  %1 "flag" = 1 bytes at 0
  loop tokens times
    if %1
      k(%0, trip0) grid [1, 1, 1] block [1 1 1] for none
    else
      loop while %1, at most 16 times

entry decode
dim "batch" 1:1:4
input "ids" int64[batch, 1]
output "logits" float32[batch, 16]
output "next" int64[batch, 1] may alias "ids"
state "cache" uint8[batch, 16]

variant only for sm_80
  workspace 0
  %0 "cache" = 16 bytes of state 0
  parallel
    branch
      k(%0, 0) grid [batch, 1, 1] block [1 1 1] for none
    branch
      k(%0, 1) grid [batch, 1, 1] block [1 1 1] for none
`
	g := newGenerator(t)
	if g.prefill.Inputs, g.prefill.Outputs = nil, nil; g.Text() != want {
		t.Errorf("got\n%s", g.Text())
	}
}
