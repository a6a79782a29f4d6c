package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progress is a bar that counts keys on standard error, if that is a terminal.
// One that cannot be drawn is no reason to stop, so its errors are dropped.
type progress struct{ bar *progressbar.ProgressBar }

func newProgress(doing string) progress {
	const unknownTotal = -1
	return progress{progressbar.NewOptions64(unknownTotal,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(doing), progressbar.OptionShowCount(), progressbar.OptionSetWidth(30),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
	)}
}

// show is a transfer.Progress.
func (p progress) show(done, total int64) {
	if total > 0 {
		p.bar.ChangeMax64(max(total, done+1)) // the total is an estimate, and a full bar stays full
	}
	_ = p.bar.Set64(done)
}

// clear makes way for a line of text.
func (p progress) clear() { _ = p.bar.Clear() }
