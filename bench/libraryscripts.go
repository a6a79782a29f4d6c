//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

// libraryScripts times the scripts of popular limiter libraries, with the arguments
// that those send. The scripts are read from the packages that the interop tests
// use, so the benchmark has to run at the root of the repository.
var libraryScripts = comparisonTable{title: "Scripts of limiter libraries", rows: []comparison{
	sameOnBoth(workload{name: "rate-limiter-flexible", read: readCountAndTTL, request: libraryScript(
		flexibleSource, "1 %[1]s 1 %[3]d %[2]d %[3]d")}),
	sameOnBoth(workload{name: "redis_rate", check: isAdmittedByGCRA, request: libraryScript(
		redisRateSource, "1 %[1]s %[2]d %[2]d %[3]d 1")}),
	sameOnBoth(workload{name: "limits, fixed window", read: readCount, request: libraryScript(
		limitsSource("incr_expire.lua"), "1 %[1]s %[3]d 1")}),
	sameOnBoth(workload{name: "limits, moving window", check: equals(1), request: libraryScript(
		limitsSource("acquire_moving_window.lua"), "1 %[1]s %.6[4]f %[2]d %[3]d 1")}),
	sameOnBoth(workload{name: "limits, sliding window counter", check: equals(1), request: libraryScript(
		limitsSource("acquire_sliding_window.lua"), "2 {%[1]s}/-1 {%[1]s} %[2]d %[3]d 1")}),
}}

// A scriptSource reads a script from an installed package.
type scriptSource func(context.Context) (string, error)

// libraryScript calls a script. The format of its arguments is given the key, the
// limit, the window in seconds and the Unix time.
func libraryScript(source scriptSource, format string) preparation {
	return func(ctx context.Context, p *proc.Process, window time.Duration) (*load.Request, error) {
		text, err := source(ctx)
		if err != nil {
			return nil, fmt.Errorf("cannot read the library's script: %w\n"+
				"Install the libraries with \"make tools\", and run \"make bench\"", err)
		}
		sha, err := p.Client.ScriptLoad(ctx, text).Result()
		args := fmt.Sprintf(format, load.Key, quota, window/time.Second, float64(time.Now().UnixMicro())/1e6)
		return load.NewRequest("EVALSHA " + sha + " " + args), err
	}
}

func flexibleSource(context.Context) (string, error) {
	text, err := literalAfter("interop/node/node_modules/rate-limiter-flexible/lib/RateLimiterRedis.js", "incrTtlLuaScript = ")
	return strings.ReplaceAll(text, "\\\n", ""), err // JavaScript's line continuations
}

func redisRateSource(ctx context.Context) (string, error) {
	const module = "github.com/go-redis/redis_rate/v10"
	dir, err := outputOf(ctx, "go", "-C", "interop", "list", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", err
	}
	return literalAfter(filepath.Join(dir, "lua.go"), "allowN = redis.NewScript(")
}

func limitsSource(file string) scriptSource {
	return func(ctx context.Context) (string, error) {
		dir, err := outputOf(ctx, "python", "-c", "import importlib.util as u; print(u.find_spec('limits').submodule_search_locations[0])")
		if err != nil {
			return "", fmt.Errorf("looking for the Python package limits: %w", err)
		}
		text, err := os.ReadFile(filepath.Join(dir, "resources/redis/lua_scripts", file))
		return string(text), err
	}
}

// literalAfter returns the text in backquotes that follows a prefix in a file.
func literalAfter(path, prefix string) (string, error) {
	code, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	_, rest, _ := strings.Cut(string(code), prefix+"`")
	text, _, found := strings.Cut(rest, "`")
	if !found {
		return "", fmt.Errorf("%s has no script after %q", path, prefix)
	}
	return text, nil
}

func outputOf(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

func readCountAndTTL(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 2 || reply[1] <= 0 {
		return false, 0, errors.New("not a count and a TTL")
	}
	return readCount(reply[:1])
}

// isAdmittedByGCRA checks the first two of: allowed, remaining, retry after and reset after.
func isAdmittedByGCRA(reply []int64) bool {
	return len(reply) == 4 && reply[0] == 1 && reply[1] < quota
}
