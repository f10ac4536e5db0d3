// Package report shows a package as one HTML page that needs no network.
//
// Go evaluates the plan and stores the result in the page as JSON; the scripts in the folder page
// only draw it. They never parse markup, so a user's text cannot become any.
package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html/template"
	"io"
	"io/fs"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Package is what a report is about.
type Package struct {
	Manifest *plan.Manifest
	// Files may lack any of the manifest's. One that the page shows must have its hash.
	Files fs.FS
	// Summary is what `aotpack inspect --json` prints.
	Summary any
}

// data is all that the page's scripts know.
type data struct {
	Summary    any       `json:"summary"`
	PlanSHA256 string    `json:"planSHA256"`
	Nodes      []node    `json:"nodes"`
	Kernels    []kernel  `json:"kernels"`
	Variants   []variant `json:"variants"`
	Wrapper    source    `json:"wrapper"`
	// First is the variant that the page opens with, and the one that was profiled.
	First   int      `json:"first"`
	Profile *profile `json:"profile"`
}

type node struct {
	Name string `json:"name"`
	Op   string `json:"op"`
}

// Write writes the page. The bench may be nil; otherwise it must be a profile of the package's plan.
func Write(w io.Writer, pkg Package, bench *Bench) error {
	d, err := collect(pkg, bench)
	if err != nil {
		return err
	}
	style, script := join(styles), join(scripts)
	return template.Must(template.ParseFS(page, "page/page.html")).Execute(w, map[string]any{
		"Name": pkg.Manifest.Name, "Data": d,
		"Style": template.CSS(style), "StyleHash": policyHash(style),
		"Script": template.JS(script), "ScriptHash": policyHash(script),
	})
}

func collect(pkg Package, bench *Bench) (d *data, err error) {
	m := pkg.Manifest
	d = &data{Summary: pkg.Summary, PlanSHA256: hex.EncodeToString(m.PlanSha256), Nodes: []node{}, Kernels: []kernel{}}
	for _, n := range m.Nodes {
		d.Nodes = append(d.Nodes, node{n.Name, n.OpType})
	}
	for _, k := range m.Kernels {
		source, err := pkg.source(k.SourcePath)
		if err != nil {
			return nil, err
		}
		d.Kernels = append(d.Kernels, newKernel(k, source))
	}
	if d.Wrapper, err = pkg.source("src/" + m.Name + ".cpp"); err != nil {
		return nil, err
	}

	at := typicalRun(m)
	if bench != nil {
		if at, err = bench.run(m); err != nil {
			return nil, err
		}
	}
	lines := launchLines(d.Wrapper.Text)
	for i, entry := range m.Entries {
		for _, v := range entry.Variants {
			if v == at.variant() {
				d.First = len(d.Variants)
			}
			d.Variants = append(d.Variants, newVariant(i, v, at.of(entry), lines[variantKey{i, v.Name}]))
		}
	}
	if bench != nil {
		d.Profile = newProfile(bench, d.Variants[d.First].Launches, d.Kernels)
	}
	return d, nil
}

//go:embed page
var page embed.FS

var (
	styles = []string{"theme.css", "layout.css", "charts.css"}
	// The scripts become one module, in this order.
	scripts = []string{
		"dom.js", "format.js", "state.js", "list.js", "code.js", "chart.js",
		"overview.js", "toolbar.js", "panes.js", "kernel.js", "arena.js", "timeline.js", "roofline.js", "main.js",
	}
)

func join(names []string) (text string) {
	for _, name := range names {
		contents, err := page.ReadFile("page/" + name)
		if err != nil {
			panic(err)
		}
		text += "\n" + string(contents)
	}
	return text
}

// policyHash lets the content security policy admit an inline script or style, and no other.
func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("'sha256-%s'", base64.StdEncoding.EncodeToString(sum[:]))
}
