package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/docker/go-units"

	"rlserver/engine/limit"
)

// tidy forgives letter case, and the spaces and line ends of an environment file.
func tidy(text []byte) string { return strings.ToLower(strings.TrimSpace(string(text))) }

// A yesNo is "yes" or "no", given in any letter case.
type yesNo string

func (v *yesNo) UnmarshalText(text []byte) error {
	*v = yesNo(tidy(text))
	if *v != "yes" && *v != "no" {
		return errors.New("want yes or no")
	}
	return nil
}

// A logLevel is given by slog's name for it, or by Redis's.
type logLevel slog.Level

func (l *logLevel) UnmarshalText(text []byte) error {
	level, ok := map[string]slog.Level{
		"debug": slog.LevelDebug, "verbose": slog.LevelDebug, "info": slog.LevelInfo, "notice": slog.LevelInfo,
		"warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
	}[tidy(text)]
	if *l = logLevel(level); !ok {
		return errors.New("want debug, info, warn or error")
	}
	return nil
}

// A syncPolicy is the most that a crash can lose. Zero is "always".
type syncPolicy time.Duration

func (p *syncPolicy) UnmarshalText(text []byte) error {
	switch tidy(text) {
	case "always":
		*p = 0
	case "everysec": // Redis's word
		*p = syncPolicy(time.Second)
	default:
		interval, err := limit.ParseDuration(text)
		if *p = syncPolicy(interval); err != nil {
			return fmt.Errorf("%w; or always", err)
		}
	}
	return nil
}

func (p syncPolicy) String() string {
	if p == 0 {
		return "always"
	}
	return limit.FormatDuration(time.Duration(p))
}

// A byteSize is zero, or enough to hold some keys.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := units.RAMInBytes(strings.TrimSuffix(tidy(text), "i")) // Kubernetes writes 512Mi
	if *b = byteSize(size); err != nil || size != 0 && size < units.MiB {
		return errors.New("want a size from 1mb up, such as 256mb or 2GB; or 0 for no cap")
	}
	return nil
}
