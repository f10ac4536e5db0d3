// Command generate reads a prompt's token ids, and prints those that follow as they come.
// README.md shows how to build the package, and how to put a tokenizer at each end.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/aotpack/aotpack/runtime"
)

func main() {
	log.SetFlags(0)
	device := flag.String("device", "cuda:0", "such as cuda:1 or sim")
	options := &runtime.GenerateOptions{
		Temperature: flag.Float64("temperature", 0, "0 is greedy"),
		MaxTokens:   flag.Int("max-tokens", 200, "the most new tokens"),
	}
	flag.Int64Var(&options.Seed, "seed", 0, "decides the draws")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: generate [flags] PACKAGE < ids")
	}
	prompt, err := readIDs(os.Stdin)
	if err != nil {
		log.Fatalf("reading the prompt's ids: %v", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := stream(ctx, os.Stdout, flag.Arg(0), *device, prompt, options); err != nil {
		log.Fatal(err)
	}
}

func readIDs(r io.Reader) (ids []int64, err error) {
	for {
		var id int64
		if _, err := fmt.Fscan(r, &id); errors.Is(err, io.EOF) {
			return ids, nil
		} else if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
}

func stream(ctx context.Context, w io.Writer, path, device string, prompt []int64, options *runtime.GenerateOptions) error {
	pkg, err := runtime.Open(path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	model, err := pkg.Load(ctx, device)
	if err != nil {
		return err
	}
	defer model.Close()
	// A server would take more rows, and call Generate from each request's goroutine.
	batch, err := model.NewBatch(1)
	if err != nil {
		return err
	}
	for token, err := range batch.Generate(ctx, prompt, options) {
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(w, token.ID); err != nil {
			return err
		}
	}
	return nil
}
