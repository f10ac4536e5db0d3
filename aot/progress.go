package aot

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// reportInterval is how long a step may say nothing.
const reportInterval = 10 * time.Second

// A progress follows a step that may be long. On a terminal it is a bar. Elsewhere, or if the step
// cannot be counted, it is a line at each interval, so a quick step says nothing.
type progress struct {
	bar      *progressbar.ProgressBar
	finished atomic.Int64
	stop     func()
}

// progress starts to follow a step that has total parts, or 0 if that is not known.
func (o Options) progress(what string, total int) *progress {
	p := new(progress)
	if terminal, ok := o.Log.(*os.File); ok && term.IsTerminal(int(terminal.Fd())) && total > 0 {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(terminal),
			progressbar.OptionSetDescription(what),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish())
		p.stop = func() { _ = p.bar.Finish() }
		return p
	}
	stop, start, ticker := make(chan struct{}), time.Now(), time.NewTicker(reportInterval)
	p.stop = sync.OnceFunc(func() { stop <- struct{}{} })
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
				if spent := time.Since(start).Round(time.Second); total > 0 {
					o.noticef("%s: %d%% after %v", what, 100*p.finished.Load()/int64(total), spent)
				} else {
					o.noticef("%s: %v so far", what, spent)
				}
			}
		}
	}()
	return p
}

// Add records finished parts. It is safe for concurrent use.
func (p *progress) Add(parts int) {
	if p.finished.Add(int64(parts)); p.bar != nil {
		_ = p.bar.Add(parts)
	}
}

// Write counts each byte as a part.
func (p *progress) Write(data []byte) (int, error) {
	p.Add(len(data))
	return len(data), nil
}

// Done ends the step, whether or not all its parts are finished. Nothing is printed after it.
func (p *progress) Done() { p.stop() }

// logging keeps a step's notices apart from those of its progress.
var logging sync.Mutex

func (o Options) noticef(format string, args ...any) {
	logging.Lock()
	defer logging.Unlock()
	fmt.Fprintf(o.Log, format+"\n", args...)
}
