package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"rlserver/internal/transfer"
)

const exportDescription = `Write every key of a running server or cluster to standard output.

The URL is that of a server, or of any node of a cluster, which goes on serving.

    rlserver export redis://localhost > counts.rl
    rlserver export redis://old | rlserver import redis://new

The file has all that was acknowledged before the export began, in every
database. The exit status is 0 only if it is whole.`

type exportOptions struct {
	Server connectOptions `embed:""`
}

func exportKeys(ctx context.Context, args []string) error {
	var opts exportOptions
	parse(&opts, helpIfNone(args), "rlserver export", exportDescription)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("an export is not text, so it is not written to a terminal: add > FILE")
	}
	server, err := opts.Server.connectToAll(ctx)
	if err != nil {
		return err
	}
	defer server.Close()

	progress := newProgress("exporting")
	keys, err := transfer.Export(ctx, server, os.Stdout, progress.show)
	if progress.clear(); err == nil {
		err = syncIfRegular(os.Stdout)
	}
	if err != nil {
		return fmt.Errorf("the export failed, and what it wrote cannot be imported: %w", err)
	}
	fmt.Fprintf(os.Stderr, "exported %s\n", countOfKeys(keys))
	return nil
}

// syncIfRegular makes a file outlast a loss of power. A pipe cannot be synced.
func syncIfRegular(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return file.Sync()
}

func countOfKeys(n int64) string {
	if n == 1 {
		return "1 key"
	}
	return fmt.Sprintf("%d keys", n)
}
