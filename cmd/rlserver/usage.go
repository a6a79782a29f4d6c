package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const usageDescription = `Print what each key has used in its open and kept fixed windows, as CSV.

The URL is that of a running server, or of any node of a cluster. For a database
other than 0, end it with /N, or for a socket with ?db=N.

    rlserver usage redis://localhost --match 'org:*' > usage.csv

The columns are key, unit, start, end and used. The exit status is 0 only if
the list is whole.`

type usageOptions struct {
	Server connectOptions `embed:""`
	Match  string         `default:"*" placeholder:"PATTERN" help:"List only the keys that match, as in SCAN."`
}

func reportUsage(ctx context.Context, args []string) error {
	var opts usageOptions
	parse(&opts, helpIfNone(args), "rlserver usage", usageDescription)
	client, err := opts.Server.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	conn := client.Conn()
	defer conn.Close()
	if err := writeUsage(ctx, os.Stdout, conn, opts.Match); err != nil {
		return fmt.Errorf("the list is not whole, so do not bill from it: %w", err)
	}
	return nil
}

func writeUsage(ctx context.Context, out io.Writer, conn *redis.Conn, pattern string) error {
	csv := bufio.NewWriter(out) // it keeps its first error for Flush
	fmt.Fprintln(csv, "key,unit,start,end,used")
	const keysPerPage = 1000
	for cursor := uint64(0); ; {
		keys, next, err := conn.ScanType(ctx, cursor, pattern, keysPerPage, "ratelimit").Result()
		if err != nil {
			return err
		}
		pipeline, replies := conn.Pipeline(), make([]*redis.Cmd, len(keys))
		for i, key := range keys {
			replies[i] = pipeline.Do(ctx, "RL.INFO", key)
		}
		_, _ = pipeline.Exec(ctx) // each reply has its error
		for i, key := range keys {
			totals, err := totalsIn(replies[i])
			if err != nil {
				return fmt.Errorf("reading %q: %w", key, err)
			}
			for _, t := range totals {
				fmt.Fprintf(csv, "%s,%s,%s,%s,%d\n", textCell(key), textCell(t.unit), timeCell(t.startMs), timeCell(t.endMs), t.used)
			}
		}
		if err := csv.Flush(); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

// A total is what was used in one fixed window.
type total struct {
	unit                 string
	startMs, endMs, used int64
}

// totalsIn returns the windows in a reply to RL.INFO, oldest first within each limit.
func totalsIn(reply *redis.Cmd) ([]total, error) {
	entries, err := reply.Slice()
	if redis.HasErrorPrefix(err, "WRONGTYPE") { // the key was replaced after it was listed
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var totals []total
	for _, entry := range entries {
		fields, _ := entry.(map[any]any)
		if fields["algorithm"] != "fixed" || fields["shadow"] != nil {
			continue
		}
		unit, _ := fields["unit"].(string)
		windows, _ := fields["closed"].([]any)
		if fields["end_ms"] != nil || fields["used"] != int64(0) {
			windows = append(windows, entry)
		}
		for _, window := range windows {
			fields, _ := window.(map[any]any)
			startMs, hasStart := fields["start_ms"].(int64)
			endMs, hasEnd := fields["end_ms"].(int64)
			used, hasUsed := fields["used"].(int64)
			if !hasStart || !hasEnd || !hasUsed {
				return nil, errors.New("the server does not say when a window starts and ends: upgrade it")
			}
			totals = append(totals, total{unit, startMs, endMs, used})
		}
	}
	return totals, nil
}

// textCell returns a CSV field that a spreadsheet will not run as a formula. An
// apostrophe marks it as text, and goes before an apostrophe too, so that a program
// can always take one off. Unlike encoding/csv, it also quotes the characters at
// which spreadsheets in some locales split a line, or "a;=1+1" would be two cells.
func textCell(text string) string {
	if text != "" && (text[0] <= ' ' || strings.ContainsAny(text[:1], "=+-@'")) {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",\"\r\n;\t ") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

func timeCell(unixMs int64) string { return time.UnixMilli(unixMs).UTC().Format(time.RFC3339Nano) }
