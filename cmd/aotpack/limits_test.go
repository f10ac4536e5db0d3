package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A hostileModel is ONNX in protobuf's text form. Its graph takes a float32[6, 35] named x to y.
type hostileModel struct{ graph, functions string }

func (m hostileModel) encode(t *testing.T) []byte {
	schema, err := protoregistry.GlobalTypes.FindMessageByName("aotpack.onnx.Model")
	if err != nil {
		t.Fatal(err)
	}
	model := schema.New().Interface()
	text := `opset_import { version: 20 } graph { output { name: "y" }
		input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_value: 6 } dim { dim_value: 35 } } } } }` +
		m.graph + "}" + m.functions
	if err := prototext.Unmarshal([]byte(text), model); err != nil {
		t.Fatal(err)
	}
	data, err := proto.Marshal(model)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// nodeText reads "OUTPUT OP INPUT...".
func nodeText(line string, attributes ...string) string {
	words := strings.Fields(line)
	return fmt.Sprintf(`node { output: %q op_type: %q input: ["%s"] %s }`,
		words[0], words[1], strings.Join(words[2:], `","`), strings.Join(attributes, " "))
}

func constantText(name, attribute string) string {
	return fmt.Sprintf(`node { output: %q op_type: "Constant" attribute { %s } }`, name, attribute)
}

func intsText(name, values string) string {
	return constantText(name, `name: "value_ints" ints: [`+values+`]`)
}

// nested defines F0 as body, and each further function by layer, in which PRIOR calls the one before.
func nested(depth int, body, layer string) hostileModel {
	m := hostileModel{graph: nodeText(fmt.Sprintf("y F%d x", depth))}
	for level := range depth + 1 {
		m.functions += fmt.Sprintf(`functions { name: "F%d" input: "x" output: "y" %s }`, level, body)
		body = strings.ReplaceAll(layer, "PRIOR", fmt.Sprint("F", level))
	}
	return m
}

// repeated applies body 2^depth times.
func repeated(depth int, body string) hostileModel {
	return nested(depth, body, nodeText("t PRIOR x")+nodeText("y PRIOR t"))
}

// sines defines the constant c, of the given shape, from nothing.
func sines(shape string) string {
	return intsText("shape", shape) + nodeText("zeros ConstantOfShape shape") + constantText("axis", `name: "value_int" i: 0`) +
		nodeText("ones Exp zeros") + nodeText("counts CumSum ones axis") + nodeText("c Sin counts")
}

func TestLimitsAreNamedUnderAMemoryCap(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a build for each limit")
	}
	negate, long := nodeText("y Neg x"), fmt.Sprintf("name: %q", strings.Repeat("n", 10000))
	shuffle := intsText("a", "10, 21") + intsText("b", "14, 15") +
		nodeText("p Reshape x a") + nodeText("q Transpose p") + nodeText("r Reshape q b") + nodeText("s Transpose r")
	total := func(of string) string { return nodeText("sum ReduceSum "+of) + nodeText("y Add x sum") }
	branches := negate
	for range 50 {
		branches = nodeText("y If x", `attribute { name: "then_branch" g { `+branches+` } }`)
	}
	// A shuffle whose index grows long is stored, but a padded scalar has no index, and its mask grows instead.
	uniform := nodeText("total ReduceSum x") + intsText("whole", "6, 35") + nodeText("uniform Expand total whole")
	masked := repeated(5, shuffle+nodeText("y Identity s"))
	masked.graph = uniform + intsText("pads", "0, -1, 0, 1") + nodeText("padded Pad uniform pads") + nodeText("y F5 padded")
	// Many reads of it, each through a long formula that is within its own limit.
	var shuffled strings.Builder
	shuffled.WriteString(uniform + intsText("a", "10, 21") + intsText("b", "14, 15") + intsText("flat", "210"))
	terms := ""
	for i := 1; i < 35; i++ {
		last := fmt.Sprint("v", i)
		shuffled.WriteString(intsText(last+"pads", fmt.Sprintf("1, %d, -1, %d", -i, i)) + nodeText(last+" Pad uniform "+last+"pads"))
		for _, shape := range strings.Fields("a b a b a b a b flat") {
			shuffled.WriteString(nodeText(last+"r Reshape "+last+" "+shape) + nodeText(last+"t Transpose "+last+"r"))
			last += "t"
		}
		terms += " " + last
	}
	files := map[string][]byte{"limit of 4194304 nodes, names": append([]byte("\x3a\x80\x80\x80\x08"), bytes.Repeat([]byte{0x0a, 0}, 1<<23)...)}
	for want, model := range map[string]hostileModel{
		"limit of 200000 nodes":             repeated(30, negate),
		"primitive operations":              repeated(14, nodeText("a LogSoftmax x")+nodeText("b LogSoftmax a")+nodeText("c LogSoftmax b")+nodeText("y LogSoftmax c")),
		"deeper than the limit of 32":       nested(40, negate, nodeText("y PRIOR x")),
		"limit of 32 branches":              {graph: branches},
		"rank 17 is above the limit":        {graph: intsText("s", strings.Repeat("1,", 16)+"210") + nodeText("y Reshape x s")},
		"limit of 8192 inputs or outputs":   {graph: nodeText("y Sum" + strings.Repeat(" x", 9000))},
		"limit of 1048576 inputs and":       repeated(14, nodeText("y Sum"+strings.Repeat(" x", 8000))),
		"bytes in its nodes' names":         nested(15, negate, nodeText("t PRIOR x", long)+nodeText("y PRIOR t", long)),
		"repeated bytes":                    repeated(14, constantText("c", `name: "value_floats" floats: [`+strings.Repeat("1,", 20000)+`1]`)+total("c")),
		`Reshape node .* 4096 symbols`:      masked,
		"limit of 256 conditions":           repeated(10, intsText("pads", "0, 1, 0, 1")+nodeText("y Pad x pads")),
		"bytes of memory, above the limit":  {graph: sines("1073741824") + total("c")},
		"steps, above the limit":            {graph: sines("8192, 8192") + nodeText("square MatMul c c") + total("square")},
		"takes more than the limit of .* s": {graph: sines("4096, 4096") + nodeText("square MatMul c c") + nodeText("sum ReduceSum square") + nodeText("y Resize x sum sum")},
		"limit of 262144 bytes of source":   {graph: shuffled.String() + nodeText("y Sum"+terms)},
	} {
		files[want] = model.encode(t)
	}
	for want, data := range files {
		said, err := buildUnderCap(t, data)
		if fmt.Sprint(err) != "exit status 1" || !regexp.MustCompile(`^aotpack: .*`+want).MatchString(said) {
			t.Errorf("got %v, want %q:\n%.1000s", err, want, said)
		}
	}
	for _, between := range []string{"y Identity s", "y Relu s"} {
		if said, err := buildUnderCap(t, repeated(5, shuffle+nodeText(between)).encode(t)); err != nil {
			t.Errorf("shuffles with %s: %v\n%.1000s", between, err, said)
		}
	}
}

func TestSampleThatIsTooLargeIsLeftOut(t *testing.T) {
	model := hostileModel{graph: intsText("shape", "100000000, 6, 35") + nodeText("y Expand x shape")}
	if said, err := buildUnderCap(t, model.encode(t)); err != nil || !strings.Contains(said, "above the limit of 1073741824\nGive one with --sample") {
		t.Errorf("%v:\n%.1000s", err, said)
	}
}

// buildUnderCap allows the command 2 GB of data. A cap on addresses would count what Go only reserves.
// The cap on processor time only ends a build that has run away.
func buildUnderCap(t *testing.T, model []byte) (string, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "model.onnx"), model, 0o666); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), "sh", "-c", "ulimit -d 1953125 && ulimit -t 60 && exec aotpack build model.onnx --arch sm_80")
	command.Dir = dir
	said, err := command.CombinedOutput()
	return string(said), err
}
