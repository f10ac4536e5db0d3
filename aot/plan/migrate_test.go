package plan

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The first release wrote this manifest. Never regenerate it.
//
//go:embed testdata/format1.pb
var format1 []byte

func TestFormat1(t *testing.T) {
	old, err := Decode(format1)
	if err != nil {
		t.Fatal(err)
	}
	if e := old.Main(); old.FormatVersion != 1 || e.Name != "main" || len(e.Inputs) != 2 || outline(e.Variants[0]) != "(0|1)123" {
		t.Errorf("got format %d:\n%s", old.FormatVersion, old.Text())
	}
	data, err := Encode(old)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Decode(data)
	if err != nil || again.FormatVersion != FormatVersion || again.Text() != old.Text() || !again.TakesWeightsOf(old) {
		t.Errorf("written again, it gave %v and\n%v", err, again)
	}
}

// outline shows a variant's kernels, with parallel branches as (0|12).
func outline(v *Variant) (text string) {
	for _, s := range v.Steps {
		var branches []string
		for _, branch := range s.GetParallel().GetBranches() {
			var kernels string
			for _, l := range branch.Launches {
				kernels += fmt.Sprint(l.Kernel)
			}
			branches = append(branches, kernels)
		}
		if branches != nil {
			text += "(" + strings.Join(branches, "|") + ")"
		} else {
			text += fmt.Sprint(s.GetLaunch().Kernel)
		}
	}
	return text
}

func TestMarksBecomeParallelGroups(t *testing.T) {
	// A launch starts a branch (s), joins them (j), does both (b) or neither (-).
	for marks, want := range map[string]string{"--": "01", "j-": "01", "-s-sj-": "0(12|3)45", "ssbs-": "(0|1)(2|34)", "bjss": "(0)1(2|3)"} {
		var old []byte
		for kernel, mark := range marks {
			launch, _ := proto.Marshal(&Launch{Kernel: uint32(kernel)})
			for number, set := range map[protowire.Number][]rune{oldStartsBranch: {'s', 'b'}, oldJoinsBranches: {'j', 'b'}} {
				launch = protowire.AppendVarint(protowire.AppendTag(launch, number, protowire.VarintType), protowire.EncodeBool(slices.Contains(set, mark)))
			}
			old = appendField(old, oldLaunches, launch)
		}
		migrated, err := migrateVariant(old)
		if v := new(Variant); err != nil || proto.Unmarshal(migrated, v) != nil || outline(v) != want {
			t.Errorf("%s became %s, want %s (%v)", marks, outline(v), want, err)
		}
	}
}
