package main

import (
	"fmt"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
)

func buildCommand() *cli.Command {
	return &cli.Command{
		Name:      "build",
		Usage:     "compile a model into a package",
		ArgsUsage: "MODEL.onnx|MODEL.pt2|DIR|aotpack.toml",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the package to `DIR`", DefaultText: "NAME-package"},
			&cli.StringFlag{Name: "name", Usage: "prefix files and symbols with `NAME`", DefaultText: "the model's file name"},
			repeatedFlag("arch", "compile for the architectures in `LIST`, such as sm_80,sm_90a or native"),
			repeatedFlag("dim", "bound a dimension: `NAME=RANGE`, with SIZE, MIN:MAX, MIN:TYPICAL:MAX or a formula"),
			&cli.StringFlag{Name: "precision", Usage: "store and multiply in `TYPE`: fp32, tf32, fp16 or bf16", DefaultText: "fp32"},
			repeatedFlag("keep-fp32", "keep the result of `NODE` in float32"),
			&cli.StringFlag{Name: "quantize", Usage: "store large weights as blocks of `TYPE`: int8 or int4", DefaultText: "none"},
			repeatedFlag("const", "fix an input at build time: `INPUT=VALUE`, with a number, a list or a file"),
			switchFlag("generate", "make a package that generates tokens from a language model's decoder"),
			&cli.Int64Flag{Name: "context", Usage: "with --generate, hold sequences of up to `N` tokens", DefaultText: "the model's, at most 4096"},
			repeatedFlag("state", "keep an output on the device as the next run's input: `IN=OUT`"),
			repeatedFlag("sample", "store the inputs and expected outputs at `PATH`"),
			switchFlag("no-samples", "store no sample"),
			&cli.StringFlag{Name: "weights", Usage: "`MODE` is embed, to link the weights, or external, to map them from a file", DefaultText: "embed"},
			&cli.StringFlag{Name: "host", Usage: "write object files for `MACHINE`: x86_64 or aarch64", DefaultText: "this one"},
			switchFlag("validate", "then validate both engines, on the GPU or else the simulator"),
			&cli.StringFlag{Name: "kernels", Usage: "use the kernels that the TOML `FILE` declares"},
			pythonFlag(),
			switchFlag("tune", "time the kernels' configs on the GPU, and record the winners"),
			&cli.StringFlag{Name: "tuning", Usage: "keep the winners in `FILE`", DefaultText: "MODEL.tuning.toml"},
			switchFlag("fast-math", "allow approximate float32 functions"),
			repeatedFlag("disable", "switch off the optional compiler `PASS`"),
			switchFlag("explain", "print the compiler's decisions"),
			&cli.StringFlag{Name: "dump", Usage: "write the compiler's forms after each pass to `DIR`"},
			&cli.StringFlag{Name: "nvrtc", Usage: "use the NVRTC library at, or in, `PATH`"},
			offlineFlag(),
		},
		Action: build,
	}
}

// leastGarbage is how much a build may make between collections. It makes a great deal, and keeps little.
const leastGarbage = 48 << 20

func build(c *cli.Context) error {
	defer runtime.KeepAlive(make([]byte, leastGarbage)) // Never touched, so it takes no memory itself.
	source, err := argument(c)
	if err != nil {
		return err
	}
	config, err := aot.ReadConfig(source, overriddenPaths(c)...)
	if err != nil {
		return err
	}
	if err := applyFlags(c, &config); err != nil {
		return err
	}
	options := config.Options
	if options.Archs, err = replaceNative(options.Archs); err != nil {
		return err
	}
	options.Log = c.App.ErrWriter
	if config.Explain {
		options.Explain = c.App.Writer
	}
	if err := aot.Build(c.Context, options); err != nil {
		return err
	}
	fmt.Fprintf(c.App.Writer, "built %s\n", options.OutputDir())
	if !config.Validate {
		return nil
	}
	return validateBuilt(c, options.OutputDir(), options.Offline)
}
