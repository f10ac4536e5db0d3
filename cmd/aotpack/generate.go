package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime"
)

const packagesOwn = "the package's"

func generateCommand() *cli.Command {
	return &cli.Command{
		Name:      "generate",
		Usage:     "continue a prompt with a language model",
		ArgsUsage: "PKG",
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "ids", Usage: "take the prompt's token ids from `LIST`, such as 1,2,3"},
			&cli.StringFlag{Name: "inputs", Usage: "take them, or a speech model's features, from `FILE`: text, .npy, .npz, .safetensors or .pb"},
			&cli.IntFlag{Name: "max-tokens", Base: 10, Usage: "end after `N` new tokens; 0 leaves no limit but the context", DefaultText: packagesOwn},
			&cli.StringFlag{Name: "stop-tokens", Usage: "end with any id in `LIST`, which may be empty", DefaultText: packagesOwn},
		}, samplingFlags(), []cli.Flag{
			deviceFlag("cuda:0"), engineFlag(), switchFlag("json", "print JSON at the end"), offlineFlag(),
		}),
		Action: generate,
	}
}

func samplingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.Float64Flag{Name: "temperature", Usage: "divide the logits by `T`; 0 is greedy", DefaultText: packagesOwn},
		&cli.IntFlag{Name: "top-k", Base: 10, Usage: "sample among the `K` likeliest tokens; 0 keeps all", DefaultText: packagesOwn},
		&cli.Float64Flag{Name: "top-p", Usage: "sample among the likeliest tokens whose probabilities reach `P`", DefaultText: packagesOwn},
		&cli.Float64Flag{Name: "repetition-penalty", Usage: "make repeated tokens less likely by `FACTOR`; 1 is off", DefaultText: packagesOwn},
		&cli.Int64Flag{Name: "seed", Base: 10, Usage: "draw with the seed `S`"},
	}
}

// A generated is the JSON that generate prints. Fields may be added, and none may change.
type generated struct {
	IDs            []int64        `json:"ids"`
	Finish         runtime.Finish `json:"finish"`
	DecodeCaptures int            `json:"decode_captures"`
	Prefill        float64        `json:"prefill_us"`
	Token          float64        `json:"token_us"`
	Device         string         `json:"device"`
	Simulator      bool           `json:"simulator"`
	Architecture   string         `json:"architecture"`
	Engine         string         `json:"engine"`
}

var finishTexts = map[runtime.Finish]string{
	runtime.FinishStop: "a stop token", runtime.FinishLength: "the limit of tokens", runtime.FinishContext: "a full context",
}

func generate(c *cli.Context) error {
	t, err := targetChoice(c)
	if err != nil {
		return err
	}
	if c.IsSet("ids") == (c.String("inputs") != "") {
		return usagef("generate takes one prompt: --ids 1,2,3 or --inputs FILE")
	}
	pkg, err := openVerified(t.path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	if pkg.Generation() == nil {
		return fmt.Errorf("%s does not generate tokens; build the exporter's folder with --generate, or use `aotpack run`", t.path)
	}
	options, err := sequenceOptions(c, pkg)
	if err != nil {
		return err
	}
	prompt, err := promptChoice(c, pkg.manifest)
	if err != nil {
		return err
	}
	if err := checkPrompt(prompt, pkg.manifest); err != nil {
		return err
	}

	engine, err := pkg.load(c.Context, t.engine, t.device, toolSettings(c, c.Bool("offline")))
	if err != nil {
		return err
	}
	defer engine.Close()
	separator := ""
	result, err := engine.Generate(c.Context, prompt, options, func(id int64) {
		if !c.Bool("json") {
			fmt.Fprint(c.App.Writer, separator, id)
			separator = ","
		}
	})
	if separator != "" {
		fmt.Fprintln(c.App.Writer)
	}
	if err != nil {
		return err
	}
	device := engine.Device()
	if c.Bool("json") {
		return printJSON(c.App.Writer, generated{
			IDs: append([]int64{}, result.IDs...), Finish: result.Finish, DecodeCaptures: result.DecodeCaptures,
			Prefill: microseconds(result.Prefill), Token: microseconds(result.Token),
			Device: device.Name, Simulator: device.Simulator, Architecture: engine.Architecture(), Engine: t.engine,
		})
	}
	fmt.Fprintf(c.App.ErrWriter, "new tokens: %d, ended by %s; ran %s kernels on %v\n",
		len(result.IDs), finishTexts[result.Finish], engine.Architecture(), device)
	return nil
}

// sequenceOptions lays the flags over the package's defaults, so that no option is nil. It checks them
// before an engine is started, which can take a while.
func sequenceOptions(c *cli.Context, pkg *openPackage) (*runtime.GenerateOptions, error) {
	g := pkg.Generation()
	override(c, c.Float64, map[string]*float64{"temperature": &g.Temperature, "top-p": &g.TopP, "repetition-penalty": &g.RepetitionPenalty})
	override(c, c.Int, map[string]*int{"top-k": &g.TopK, "max-tokens": &g.MaxTokens})
	if err := plan.CheckSampling(float32(g.Temperature), int64(g.TopK), float32(g.TopP), float32(g.RepetitionPenalty)); err != nil {
		return nil, usageError{err}
	}
	if g.MaxTokens < 0 {
		return nil, usagef("--max-tokens cannot be negative")
	}
	if c.IsSet("stop-tokens") {
		ids, err := parseIDs(c.String("stop-tokens"))
		if err := errors.Join(err, pkg.manifest.Generation.CheckTokens(ids)); err != nil {
			return nil, usagef("--stop-tokens: %w", err)
		}
		g.StopTokens = ids
	}
	if g.Temperature == 0 && !c.IsSet("temperature") && slices.ContainsFunc([]string{"top-k", "top-p", "seed"}, c.IsSet) {
		fmt.Fprintln(c.App.ErrWriter, "This package is greedy by default, so --top-k, --top-p and --seed do nothing without --temperature.")
	}
	return &runtime.GenerateOptions{
		Temperature: &g.Temperature, TopK: &g.TopK, TopP: &g.TopP, RepetitionPenalty: &g.RepetitionPenalty,
		Seed: c.Int64("seed"), StopTokens: append([]int64{}, g.StopTokens...), MaxTokens: &g.MaxTokens,
	}, nil
}
