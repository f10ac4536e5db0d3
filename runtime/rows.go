package runtime

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// rows is the device's side of a batch. One stream orders all of its work.
type rows struct {
	owner  *child
	stream driver.Stream
	state  stateMemory
	uses   []rowUse

	// Each entry has its own runner, so that no prompt can evict decode's graph or move its arena.
	decode, prompts *runner
	step            arguments // its ids and next lie at one address

	// Prefill's inputs are one block, each in a slot of its own but for the prompt, which comes last.
	promptInputs  *region
	promptOutputs []DeviceTensor

	// Steps alternate between two of each, since one is queued before the last is read.
	sampled [2]sampledIDs
	done    []driver.Event
	turn    int // that of the last step
}

type rowUse int

const (
	rowFree rowUse = iota
	rowTaken
	rowDirty // free, but its zeroing is not queued yet
)

const (
	idBytes       = 8
	settingsBytes = plan.InputSeed * plan.Alignment
)

// sampledIDs is pinned memory with an id for each row.
type sampledIDs []byte

func (s sampledIDs) at(row int) int64 { return int64(binary.LittleEndian.Uint64(s[row*idBytes:])) }

func (r *rows) acquire(t driver.Thread, owner *child, count int) (err error) {
	m, held := owner.model, &owner.held
	if r.stream, err = held.stream(t); err != nil {
		return err
	}
	drain := func(t driver.Thread) error { return t.Synchronize(r.stream) }
	defer held.onRelease(drain)
	if r.decode, err = m.newRunner(t, held, r.stream, drain, 1); err != nil {
		return err
	}
	if r.prompts, err = m.newRunner(t, held, r.stream, drain, maxPrefillGraphs); err != nil {
		return err
	}
	if r.done, err = held.events(t, len(r.sampled), false); err != nil {
		return err
	}
	r.owner = owner
	if err := cmp.Or(r.preparePrefill(t), r.prepareStep(t, count)); err != nil {
		return err
	}
	_, err = r.decode.runFor(t, r.step)
	return err
}

func (r *rows) preparePrefill(t driver.Thread) (err error) {
	m, held := r.owner.model.manifest, &r.owner.held
	entry := m.Entries[m.Generation.Prefill]
	r.promptInputs = held.region()
	r.promptOutputs, err = place(t, entry.Outputs, []*region{held.region(), held.region()}, entry.Evaluate(slices.Repeat([]int64{1}, len(entry.Dims)), 1))
	largest := DeviceTensor{DType: entry.Inputs[plan.InputIDs].Type(), Shape: m.FeatureShape()}
	if largest.Shape == nil {
		largest.Shape = []int64{min(m.PrefillTokens(), m.MaxPrompt())}
	}
	return cmp.Or(err, r.promptInputs.reserve(t, settingsBytes+largest.bytes()))
}

func (r *rows) prepareStep(t driver.Thread, count int) (err error) {
	m, held := r.owner.model.manifest, &r.owner.held
	entry := m.Entries[m.Generation.Decode]
	values := entry.Evaluate([]int64{int64(count)}, 1)
	r.state.init(held, m)
	if err := r.state.start(t, entry, values, r.stream); err != nil {
		return err
	}
	outputs, err := place(t, entry.Outputs, []*region{held.region(), held.region()}, values)
	if err != nil {
		return err
	}
	ids := outputs[plan.OutputNext]
	r.step = arguments{entry: entry, inputs: []DeviceTensor{ids}, outputs: outputs, states: r.state.tensors}
	pinned, err := held.pinned(t, len(r.sampled)*count*idBytes)
	if err != nil {
		return err
	}
	r.sampled, r.uses = [2]sampledIDs{pinned[:count*idBytes], pinned[count*idBytes:]}, make([]rowUse, count)
	return t.Zero(ids.Address, ids.bytes(), r.stream)
}

// rowOf returns one row of a tensor whose first axis is the batch.
func rowOf(whole DeviceTensor, row int) DeviceTensor {
	part := DeviceTensor{DType: whole.DType, Shape: slices.Concat([]int64{1}, whole.Shape[1:])}
	part.Address = whole.Address + uint64(int64(row)*part.bytes())
	return part
}

func (r *rows) free(row int) {
	if r.uses[row] == rowTaken {
		r.uses[row] = rowDirty
	}
}

// clean queues the zeroing of the rows that have been freed.
func (r *rows) clean(t driver.Thread) error {
	for row, use := range r.uses {
		if use != rowDirty {
			continue
		}
		for _, whole := range slices.Concat(r.step.states, r.step.inputs) {
			part := rowOf(whole, row)
			if err := t.Zero(part.Address, part.bytes(), r.stream); err != nil {
				return err
			}
		}
		r.uses[row] = rowFree
	}
	return nil
}

// prefill reads a prompt into a free row, and returns the token that follows it. That is also the
// row's id for the next step to be queued.
func (r *rows) prefill(ctx context.Context, t driver.Thread, row int, prompt plan.Prompt, s sampling) (first int64, err error) {
	if err := r.clean(t); err != nil {
		return 0, err
	}
	r.uses[row] = rowTaken
	m := r.owner.model.manifest
	args := arguments{entry: m.Entries[m.Generation.Prefill], outputs: r.promptOutputs}
	for _, whole := range r.step.states {
		args.states = append(args.states, rowOf(whole, row))
	}
	for _, chunk := range m.Chunks(prompt) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if args.inputs, err = r.uploadPrompt(t, args.entry, chunk, s); err == nil {
			err = r.prompts.enqueue(ctx, t, r.stream, args)
		}
		if err := cmp.Or(err, t.Synchronize(r.stream), r.prompts.takeFault()); err != nil {
			return 0, err
		}
	}
	next := r.promptOutputs[plan.OutputNext]
	if err := t.Copy(rowOf(r.step.inputs[plan.InputIDs], row).Address, next.Address, idBytes, r.stream); err != nil {
		return 0, err
	}
	sampled, err := download(t, next, r.stream)
	return sampled.Int(0), err
}

// uploadPrompt queues the upload of prefill's inputs, and returns them.
func (r *rows) uploadPrompt(t driver.Thread, entry *plan.Entry, chunk *tensor.Tensor, s sampling) ([]DeviceTensor, error) {
	settings := [...]uint64{
		plan.InputTemperature: uint64(math.Float32bits(s.temperature)), plan.InputTopK: uint64(s.topK),
		plan.InputTopP: uint64(math.Float32bits(s.topP)), plan.InputRepetitionPenalty: uint64(math.Float32bits(s.repetitionPenalty)),
		plan.InputSeed: uint64(s.seed),
	}
	block, inputs := make([]byte, settingsBytes, settingsBytes+len(chunk.Data)), make([]DeviceTensor, len(settings))
	for i := plan.InputTemperature; i < len(settings); i++ {
		offset := (i - plan.InputTemperature) * plan.Alignment
		binary.LittleEndian.PutUint64(block[offset:], settings[i])
		inputs[i] = DeviceTensor{entry.Inputs[i].Type(), []int64{1}, r.promptInputs.address + uint64(offset)}
	}
	inputs[plan.InputIDs] = DeviceTensor{chunk.DType, chunk.Shape, r.promptInputs.address + settingsBytes}
	return inputs, t.Upload(r.promptInputs.address, append(block, chunk.Data...), r.stream)
}

// queueStep queues one decode of every row, and the copy of its ids to the host.
func (r *rows) queueStep(t driver.Thread) error {
	if err := r.clean(t); err != nil {
		return err
	}
	if err := r.decode.enqueue(context.Background(), t, r.stream, r.step); err != nil {
		return err
	}
	r.turn = 1 - r.turn
	r.owner.enqueued = r.done[r.turn]
	return cmp.Or(t.Download(r.sampled[r.turn], r.step.inputs[plan.InputIDs].Address, r.stream), t.Record(r.done[r.turn], r.stream))
}

// awaitStep returns the ids of one of the last two steps.
func (r *rows) awaitStep(t driver.Thread, turn int) (sampledIDs, error) {
	return r.sampled[turn], cmp.Or(t.Await(r.done[turn]), r.decode.takeFault())
}

// discardStep waits for a step whose rows have all been freed, and forgets any fault in it.
func (r *rows) discardStep(t driver.Thread) error {
	defer clear(r.decode.status)
	return t.Synchronize(r.stream)
}

// abandonSteps waits for the steps that are queued. After a failure, no row can be trusted.
func (r *rows) abandonSteps(t driver.Thread) error {
	for row := range r.uses {
		r.uses[row] = rowDirty
	}
	return cmp.Or(t.Synchronize(r.stream), r.decode.takeFault())
}
