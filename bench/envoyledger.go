//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	shouldRateLimit = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
	envoyQuota      = 1_000_000
)

// envoyLimits has a window so long that a round almost never sees it end.
var envoyLimits = fmt.Appendf(nil, "domain: bench\ndescriptors:\n- key: user\n  rate_limit: {unit: day, requests_per_unit: %d}\n", envoyQuota)

// An envoyLedger makes calls on random keys, and checks that each was counted once.
type envoyLedger struct {
	// calls and used are for each key. used is the most that any reply has shown.
	calls, used [hotKeys]uint32
}

// appendRequest writes the key's number into a RateLimitRequest with one entry.
func (l *envoyLedger) appendRequest(b []byte) ([]byte, int) {
	const request = "\x0a\x05bench" + "\x12\x13" + "\x0a\x11" + "\x0a\x04user" + "\x12\x09000000000"
	key := rand.IntN(hotKeys)
	b = append(b, request...)
	for i, n := len(b)-1, key; n > 0; i, n = i-1, n/10 {
		b[i] += byte(n % 10)
	}
	l.calls[key]++
	return b, key
}

func (l *envoyLedger) record(key int, reply []byte) error {
	const overallCode, statuses, limitRemaining, ok = 1, 2, 3, 1
	code, _ := protowire.ConsumeVarint(protoField(reply, overallCode))
	status, _ := protowire.ConsumeBytes(protoField(reply, statuses))
	remaining, _ := protowire.ConsumeVarint(protoField(status, limitRemaining))
	if code != ok || remaining == 0 || remaining >= envoyQuota {
		return errors.New("want OK, with some of the limit used")
	}
	l.used[key] = max(l.used[key], uint32(envoyQuota-remaining))
	return nil
}

// protoField returns the encoded value of a field, or nil.
func protoField(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}

func (l *envoyLedger) balance() error {
	for key, calls := range &l.calls {
		if l.used[key] != calls {
			return fmt.Errorf("key %d had %d calls, and %d were counted; if it has just been midnight in UTC, run again", key, calls, l.used[key])
		}
	}
	return nil
}
