//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"rlserver/bench/internal/proc"
)

const (
	transferKeys          = 1_000_000
	transferTargetSeconds = 5
	transferTargetWaitMs  = 20
)

// transfer exports a million keys, and imports them into another server of the same
// shape, while one client makes one call at a time.
func (b *bench) transfer(ctx context.Context) error {
	t := b.report.section("Export and import", "a million keys, on", "", "seconds", "longest wait of another client, ms", "with no transfer")
	for _, s := range []setup{withDir, threeNodes, sixteenShards} {
		if !b.selected(s.name) {
			continue
		}
		if err := b.transferOn(ctx, s, t); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (b *bench) transferOn(ctx context.Context, s setup, t *section) error {
	file, err := os.CreateTemp("", "export")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	measure := func(subcommand string, prepare func(*proc.Process, *exec.Cmd) error) error {
		d, err := b.deploy(ctx, s)
		if err != nil {
			return err
		}
		defer d.stop()
		p := d.processes[0]
		tool := exec.CommandContext(ctx, b.rlserver.Path, subcommand, "redis://"+p.Client.Options().Addr)
		tool.Stderr = os.Stderr
		if err := prepare(p, tool); err != nil {
			return err
		}
		time.Sleep(2 * time.Second) // for the disk to catch up
		usual, errUsual := longestWait(p, func() error { return nil })
		var took time.Duration
		wait, err := longestWait(p, func() error {
			defer func(start time.Time) { took = time.Since(start) }(time.Now())
			return tool.Run()
		})
		keys, errKeys := p.Client.DBSize(ctx).Result()
		if err := cmp.Or(errUsual, err, errKeys); err != nil || keys < transferKeys {
			return cmp.Or(err, fmt.Errorf("there are %d keys after the %s", keys, subcommand))
		}
		name := subcommand + ", " + s.name
		t.row(s.name, subcommand, b.report.atMost(name, "%.1f", took.Seconds(), transferTargetSeconds),
			b.report.atMost("wait during "+name, "%.1f", millis(wait), transferTargetWaitMs), fmt.Sprintf("%.1f", millis(usual)))
		return nil
	}
	err = measure("export", func(p *proc.Process, tool *exec.Cmd) error {
		tool.Stdout = file
		return fillKeys(ctx, p, rlSliding, transferKeys, 1)
	})
	if err != nil {
		return err
	}
	return measure("import", func(_ *proc.Process, tool *exec.Cmd) error {
		tool.Stdin = file
		_, err := file.Seek(0, io.SeekStart)
		return err
	})
}
