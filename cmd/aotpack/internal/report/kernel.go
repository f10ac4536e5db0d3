package report

import (
	"regexp"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
)

type kernel struct {
	Name   string  `json:"name"`
	Source source  `json:"source"`
	Images []image `json:"images"`
	config
}

type image struct {
	Architecture string   `json:"architecture"`
	Registers    uint32   `json:"registers"`
	StaticShared uint32   `json:"staticShared"`
	Spills       uint32   `json:"spills"`
	Compiler     string   `json:"compiler,omitempty"`
	Options      []string `json:"options,omitempty"`
}

// A config is how a kernel instantiates one of aotpack's main loops. Other kernels have none.
type config struct {
	Template string `json:"template,omitempty"`
	// Settings are the members of its struct Config, without their prefix k.
	Settings map[string]string `json:"settings,omitempty"`
	// Unit is the hardware that does its products, if that is one with a published peak.
	Unit unit `json:"unit,omitempty"`
}

func newKernel(k *plan.Kernel, s source) kernel {
	result := kernel{Name: k.Name, Source: s, Images: []image{}, config: readConfig(s.Text)}
	for _, i := range k.Images {
		result.Images = append(result.Images, image{i.Architecture, i.Registers, i.StaticSharedBytes, i.SpillBytes, i.Compiler, i.Options})
	}
	return result
}

var (
	templateHeader = regexp.MustCompile(`(?m)^#include "aotpack/((?:gemm|attention)_(?:dot|simt|split|stream|tcgen05|\w*mma))\.cuh"$`)
	configStruct   = regexp.MustCompile(`(?ms)^struct Config \{$(.*?)^\};$`)
	configMember   = regexp.MustCompile(`\bk?([A-Z]\w*) = (\w+)`)

	tensorUnits = map[string]unit{"f16": tensor16, "bf16": tensor16, "float": tensorTF32, "e4m3": tensor8}
)

// readConfig reads what the compiler printed, so the page cannot disagree with the source beside it.
func readConfig(text string) config {
	header, members := templateHeader.FindStringSubmatch(text), configStruct.FindStringSubmatch(text)
	if header == nil || members == nil {
		return config{}
	}
	c := config{Template: header[1], Settings: map[string]string{}}
	for _, member := range configMember.FindAllStringSubmatch(members[1], -1) {
		c.Settings[member[1]] = member[2]
	}
	c.Unit = c.unit()
	return c
}

func (c config) unit() unit {
	switch {
	case strings.Contains(c.Template, "bf16x6"), strings.Contains(c.Template, "tf32x3"): // Stored packages have the latter, of the same peak.
		return tensorBF16x6
	case c.Settings["Accumulator"] == "float", c.Template == "gemm_dot", c.Template == "attention_split" && c.Settings["Team"] != "0":
		return scalar32
	}
	return tensorUnits[c.Settings["Element"]]
}
