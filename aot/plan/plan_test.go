package plan

import (
	"bytes"
	_ "embed"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

//go:embed testdata/example.txtpb
var exampleText []byte

// Expressions of the example.
const (
	zero = iota
	one
	eight
	rowBytes
	n
	nRows
	smCount
	nPlusOne
)

func example(t testing.TB) *Manifest {
	t.Helper()
	m := new(Manifest)
	if err := prototext.Unmarshal(exampleText, m); err != nil {
		t.Fatal(err)
	}
	return m
}

func encodedExample(t testing.TB) []byte {
	t.Helper()
	data, err := Encode(example(t))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func TestDecode(t *testing.T) {
	data, want := encodedExample(t), example(t)
	got, err := Decode(data)
	if want.FormatVersion, want.Checksum = FormatVersion, got.GetChecksum(); err != nil || !proto.Equal(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	for i := range data {
		changed := bytes.Clone(data)
		changed[i] ^= 4
		for _, damaged := range [][]byte{changed, data[:i]} {
			if _, err := Decode(damaged); err == nil {
				t.Errorf("damage at byte %d went unnoticed", i)
			}
		}
	}

	body := data[:len(data)-len(trailer(nil))]
	extended := protowire.AppendString(protowire.AppendTag(bytes.Clone(body), 999, protowire.BytesType), "from a later release")
	if _, err := Decode(append(extended, trailer(extended)...)); err != nil {
		t.Errorf("an unknown field gave %v", err)
	}
	data[1] = FormatVersion + 1
	_, err = Decode(data)
	wantError(t, err, "upgrade aotpack")
}

func TestCheck(t *testing.T) {
	add := func(m *Manifest, e *Expr) uint32 {
		m.Main().Exprs = append(m.Main().Exprs, e)
		return uint32(len(m.Main().Exprs) - 1)
	}
	for want, damage := range map[string]func(*Manifest, *Variant, *Launch){
		"not a C identifier":               func(m *Manifest, _ *Variant, _ *Launch) { m.Name = "a b" },
		"not a path inside the package":    func(m *Manifest, _ *Variant, _ *Launch) { m.Kernels[0].Images[0].Path = "../k" },
		`"w.o" is not among the package's`: func(m *Manifest, _ *Variant, _ *Launch) { m.Files = m.Files[:1] },
		`"s" is not among the package's`:   func(m *Manifest, _ *Variant, _ *Launch) { m.Files = nil },
		`"manifest.pb" appears twice`:      func(m *Manifest, _ *Variant, _ *Launch) { m.Files[0].Path = ManifestName },
		"has architecture sm_90a twice":    func(m *Manifest, _ *Variant, _ *Launch) { m.Kernels[0].Images = slices.Repeat(m.Kernels[0].Images, 2) },
		"they lie outside w.o":             func(m *Manifest, _ *Variant, _ *Launch) { m.Weights.FileOffset = 1 },
		"lie outside the 16":               func(m *Manifest, _ *Variant, _ *Launch) { m.Weights.Slots[0].Shape[0] = 4 },
		"there is no buffer 3":             func(_ *Manifest, _ *Variant, l *Launch) { l.Stores[0].Buffer = 3 },
		"not an order of axes":             func(_ *Manifest, _ *Variant, l *Launch) { l.Stores[0].Order[0] = 0 },
		"unknown operation or operand":     func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Exprs[nRows].A = nPlusOne },
		"is not a range":                   func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Dims[0].Typical = 0 },
		"can overflow 64 bits":             func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Dims[0].Max = math.MaxInt64 / 2 },
		"there is no axis 2":               func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Dims[0].Axis = 2 },
		`input "x" appears twice`:          func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Inputs[1].Name = "x" },
		"unknown element type 257":         func(m *Manifest, _ *Variant, _ *Launch) { m.Main().Outputs[0].Dtype = 257 },
		"lies outside the weights":         func(m *Manifest, _ *Variant, _ *Launch) { m.Weights.Size = 31 },
		"there is no node 1":               func(m *Manifest, _ *Variant, _ *Launch) { m.Faults[0].Node = 1 },
		"has no image for sm_90a":          func(m *Manifest, _ *Variant, _ *Launch) { m.Kernels[0].Images = nil },
		"needs a last variant":             func(_ *Manifest, v *Variant, _ *Launch) { v.Conditions = []uint32{n} },
		"depends on the device":            func(_ *Manifest, v *Variant, _ *Launch) { v.WorkspaceBytes = smCount },
		"lie outside the 32":               func(_ *Manifest, v *Variant, _ *Launch) { v.WorkspaceBytes = rowBytes },
		"at offset 8 are misaligned":       func(_ *Manifest, v *Variant, _ *Launch) { v.Buffers[1].Offset, v.Buffers[1].Bytes = eight, one },
		"reaches outside buffer":           func(_ *Manifest, _ *Variant, l *Launch) { l.Args[0].GetTensorMap().Dims[1] = nPlusOne },
		"box size must be from 1":          func(_ *Manifest, _ *Variant, l *Launch) { l.Args[0].GetTensorMap().Box[1] = 257 },
		"takes 5 arguments, not 4":         func(_ *Manifest, _ *Variant, l *Launch) { l.Args = l.Args[:4] },
		"does not suit a parameter":        func(_ *Manifest, _ *Variant, l *Launch) { l.Args[3] = l.Args[1] },
		"not a valid block":                func(_ *Manifest, _ *Variant, l *Launch) { l.Block = []uint32{32, 32, 2} },
		"does not divide grid":             func(_ *Manifest, _ *Variant, l *Launch) { l.Cluster = []uint32{1, 2, 1} },
		"beyond the limit":                 func(m *Manifest, _ *Variant, l *Launch) { l.Grid[1] = add(m, &Expr{Value: 1 << 16}) },
		"bytes of shared memory":           func(m *Manifest, _ *Variant, l *Launch) { l.SharedBytes = add(m, &Expr{Value: 228 << 10}) },
		"does not fit in 4 bytes": func(m *Manifest, _ *Variant, l *Launch) {
			l.Args[3].Value = &Arg_Integer{add(m, &Expr{Value: 1 << 32})}
		},
		"a checksum for each of its blocks": func(m *Manifest, _ *Variant, _ *Launch) { m.FileAt("w.o").BlockChecksums = nil },
	} {
		m := example(t)
		damage(m, m.Main().Variants[0], m.Main().Variants[0].Launches()[0])
		wantError(t, decodeResealed(t, m), want)
	}
}

// decodeResealed stores m with a checksum that matches, and without the checks of Encode.
func decodeResealed(t *testing.T, m *Manifest) error {
	t.Helper()
	m.FormatVersion = FormatVersion
	body, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Decode(append(body, trailer(body)...))
	return err
}

func TestLimits(t *testing.T) {
	for want, grow := range map[string]func(*Manifest){
		"65 architectures, and the limit is 64": func(m *Manifest) { m.Architectures = slices.Repeat(m.Architectures, 65) },
		"1025 dimensions":                       func(m *Manifest) { m.Main().Dims = slices.Repeat(m.Main().Dims, maxDims+1) },
		"8193 inputs":                           func(m *Manifest) { m.Main().Inputs = slices.Repeat(m.Main().Inputs, maxPorts/2) },
		"8193 outputs":                          func(m *Manifest) { m.Main().Outputs = slices.Repeat(m.Main().Outputs, maxPorts+1) },
		"262145 expressions":                    func(m *Manifest) { m.Main().Exprs = slices.Repeat(m.Main().Exprs[:1], maxExprs+1) },
		"4097 variants":                         func(m *Manifest) { m.Main().Variants = slices.Repeat([]*Variant{{}}, maxVariants+1) },
		"65537 files":                           func(m *Manifest) { m.Files = slices.Repeat([]*File{{}}, MaxFiles+1) },
		"1025 conditions":                       func(m *Manifest) { m.Main().Variants[0].Conditions = make([]uint32, maxConditions+1) },
		"33 axes":                               func(m *Manifest) { m.Main().Inputs[0].Shape = make([]uint32, maxRank+1) },
		"34 axes":                               func(m *Manifest) { m.Weights.Slots[0].Shape = make([]int64, maxRank+2) },
		"1025 bytes in its name":                func(m *Manifest) { m.Main().Variants[0].Name = strings.Repeat("v", maxNameBytes+1) },
		"limit of 512 bytes":                    func(m *Manifest) { m.GraphPath = strings.Repeat("g", maxPathBytes+1) },
		"k.cubin is past the limit of 67108864": func(m *Manifest) { m.Files[2].Size = maxKernelBytes + 1 },
	} {
		m := example(t)
		grow(m)
		wantError(t, decodeResealed(t, m), want)
	}
}

func TestBindShapes(t *testing.T) {
	m := example(t)
	if dims, err := m.Main().BindShapes([][]int64{{6, 8}, {7}}); err != nil || !slices.Equal(dims, []int64{6}) {
		t.Errorf("got %v, %v", dims, err)
	}
	for want, shapes := range map[string][][]int64{
		"must have rank 2: [n, 8]":                 {{6}, {7}},
		"axis 1 must be 8":                         {{6, 9}, {7}},
		"axis 0 must be n + 1, which is 7":         {{6, 8}, {6}},
		`"n" is 0, outside its range of 1 to 1000`: {{0, 8}, {1}},
		"n must be a multiple of 2 (n=5)":          {{5, 8}, {6}},
	} {
		_, err := m.Main().BindShapes(shapes)
		wantError(t, err, want)
	}
}

func TestRandomInputsAreValid(t *testing.T) {
	m := example(t)
	inputs := m.Main().RandomInputs([]int64{200}, 1)
	if _, err := m.Main().Bind(inputs); err != nil {
		t.Fatal(err)
	}
	seen := map[int64]bool{}
	for i := range inputs["ids"].Len() {
		seen[inputs["ids"].Int(i)] = true
	}
	if len(seen) != 8 || !seen[0] || !seen[7] || !bytes.Equal(m.Main().RandomInputs([]int64{200}, 1)["x"].Data, inputs["x"].Data) {
		t.Errorf("the ids are %v, or a seed gave two results", seen)
	}
}

func TestFingerprint(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Manifest, map[string][]byte)
		same   bool
	}{
		"a weight's place": {func(m *Manifest, _ map[string][]byte) { m.Weights.Slots[0].Offset, m.Weights.Size = 256, 512 }, true},
		"a weight's name":  {func(m *Manifest, _ map[string][]byte) { m.Weights.Slots[0].Name = "other" }, true},
		"a sample":         {func(_ *Manifest, files map[string][]byte) { files["samples/0"] = nil }, true},
		"a weight's shape": {func(m *Manifest, _ map[string][]byte) { m.Weights.Slots[0].Shape = []int64{2, 4} }, false},
		"a constant":       {func(m *Manifest, _ map[string][]byte) { m.Main().Exprs[eight].Value = 4 }, false},
		"a kernel":         {func(_ *Manifest, files map[string][]byte) { files["kernels/k.cu"] = []byte("b") }, false},
	} {
		m, files := example(t), map[string][]byte{"kernels/k.cu": []byte("a")}
		before := Fingerprint(m, files)
		if c.change(m, files); bytes.Equal(before, Fingerprint(m, files)) != c.same {
			t.Errorf("after a change of %s, the fingerprint should be the same: %v", name, c.same)
		}
	}
}

func TestTakesWeightsOf(t *testing.T) {
	m, other := example(t), example(t)
	unmarked := m.TakesWeightsOf(other)
	m.PlanSha256, other.PlanSha256 = []byte{1}, []byte{1}
	marked := m.TakesWeightsOf(other)
	other.Weights.Slots = nil
	if fewer := m.TakesWeightsOf(other); unmarked || !marked || fewer {
		t.Errorf("got %v without fingerprints, %v with equal ones, and %v for fewer slots", unmarked, marked, fewer)
	}
}

func TestDigest(t *testing.T) {
	data, digest := bytes.Repeat([]byte("1234567"), BlockBytes/3), NewDigest()
	for piece := range slices.Chunk(data, 300_001) {
		_, _ = digest.Write(piece)
	}
	var want []uint32
	for block := range slices.Chunk(data, BlockBytes) {
		want = append(want, crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)))
	}
	file := digest.File("f")
	if !slices.Equal(file.BlockChecksums, want) || file.Blocks() != 3 || file.Check(bytes.NewReader(data)) != nil {
		t.Errorf("got %v", file)
	}
	wantError(t, file.Check(bytes.NewReader(append(data, 0))), "SHA-256")
	wantError(t, file.CheckBlock(1, data[:BlockBytes]), "at byte 1048576")
}
