package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
	"github.com/aotpack/aotpack/weights"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a package on inputs from files",
		ArgsUsage: "PKG",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "inputs", Usage: "read the inputs from `PATH`: .safetensors, .npz, or a folder of .npy or .pb files"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the outputs to `FILE`: .npz, or else safetensors"},
			&cli.Int64Flag{Name: "seed", Usage: "draw the model's random numbers from seed `S`"},
			deviceFlag("cuda:0"), engineFlag(), offlineFlag(),
		},
		Action: run,
	}
}

func run(c *cli.Context) error {
	t, err := targetChoice(c)
	if err != nil {
		return err
	}
	output := c.String("output")
	if output == "" {
		return usagef("run needs -o OUT.safetensors")
	}
	kind, write := safetensorsKind, weights.WriteSafetensors
	switch strings.ToLower(filepath.Ext(output)) {
	case ".npz":
		kind, write = npzKind, weights.WriteNPZ
	case ".npy", ".pb":
		return usagef("-o %s: the outputs go into one file, so call it .safetensors or .npz", output)
	}
	pkg, err := openVerified(t.path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	calls, err := readInputs(c, pkg)
	if err != nil {
		return err
	}
	if c.IsSet("seed") {
		if err := setSeeds(pkg.manifest.Main(), calls, c.Int64("seed")); err != nil {
			return err
		}
	}
	// An earlier run may have left its outputs in the inputs' folder.
	read := slices.DeleteFunc(dataset.Files(c.String("inputs")), func(path string) bool {
		return filepath.Base(path) == "outputs.safetensors" || filepath.Base(path) == "outputs.npz"
	})
	if err := pkg.checkDestination(output, kind, append(read, c.String("inputs"))...); err != nil {
		return err
	}

	engine, err := pkg.load(c.Context, t.engine, t.device, toolSettings(c, c.Bool("offline")))
	if err != nil {
		return err
	}
	defer engine.Close()
	outputs, err := engine.Run(c.Context, calls...)
	if err != nil {
		return err
	}
	if err := scratch.WriteFile(output, func(w io.Writer) error { return write(w, outputs) }); err != nil {
		return err
	}
	fmt.Fprintf(c.App.ErrWriter, "ran %s kernels on %v\n", engine.Architecture(), engine.Device())
	if output != "/dev/stdout" {
		for _, port := range pkg.Outputs() {
			fmt.Fprintf(c.App.Writer, "%s\t%v\n", printable(port.Name), outputs[port.Name])
		}
	}
	return nil
}

// readInputs checks the inputs before an engine is started, which can take a while. A package with
// state takes a folder of data sets, as the runs to make in order.
func readInputs(c *cli.Context, pkg *openPackage) (calls []call, err error) {
	paths := []string{c.String("inputs")}
	switch {
	case paths[0] == "" && len(pkg.manifest.Main().RequiredInputs()) == 0:
		return []call{{}}, nil
	case paths[0] == "":
		return nil, pkg.withAdvice(usagef("%s needs --inputs DIR|FILE", c.Command.Name))
	case pkg.hasState():
		if paths, err = dataset.List(paths[0]); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		set, err := dataset.Read(path, pkg.manifest.Main())
		if err != nil {
			return nil, pkg.withAdvice(err)
		}
		if len(calls) > 0 && pkg.manifest.PrefillsOnce() {
			dataset.JoinPrompts(pkg.manifest, calls[0].Inputs, set.Inputs)
			calls = nil
		}
		if err := pkg.checkInputs(set.Inputs); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		calls = append(calls, call{Inputs: set.Inputs})
	}
	return calls, nil
}

// setSeeds gives the first run the seed, and each further one the next.
func setSeeds(entry *plan.Entry, calls []call, seed int64) error {
	if !entry.IsSeeded() {
		return usagef("--seed: the model has no random operators")
	}
	for i := range calls {
		value := tensor.New(tensor.Int64)
		value.SetInt(0, seed+int64(i))
		calls[i].Inputs = entry.WithDefaultSeed(calls[i].Inputs)
		calls[i].Inputs[plan.SeedInput] = value
	}
	return nil
}

func (p *openPackage) checkInputs(inputs tensors) error {
	if _, err := p.manifest.Main().Bind(inputs); err != nil || p.manifest.Generation == nil {
		return err
	}
	at := func(place int) *tensor.Tensor { return inputs[p.manifest.Main().Inputs[place].Name] }
	number := func(place int) float32 { return float32(at(place).Float(0)) }
	return plan.CheckSampling(number(plan.InputTemperature), at(plan.InputTopK).Int(0), number(plan.InputTopP), number(plan.InputRepetitionPenalty))
}

// withAdvice explains the refusal of a data set that may have been made for the source model.
func (p *openPackage) withAdvice(err error) error {
	switch {
	case p.manifest.Generation != nil:
		return fmt.Errorf("%w\nThis package generates: a data set has the inputs of its entry %s, which `aotpack inspect` lists, "+
			"and `aotpack generate` takes a prompt alone", err, p.manifest.Main().Name)
	case p.hasState():
		return fmt.Errorf("%w\nThis package's state stays on the device, so a data set leaves it out", err)
	}
	return err
}
