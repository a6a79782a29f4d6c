package command

import (
	"fmt"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

var throttleArgs = [...]struct {
	name        string
	least, most int64
}{
	{"max_burst", 0, limit.MaxAmount - 1},
	{"count", 1, limit.MaxAmount},
	{"period", 1, int64(limit.MaxWindow / time.Second)},
	{"quantity", 0, limit.MaxAmount},
}

func throttle(c *Context, args [][]byte) error {
	if len(args[2:]) > len(throttleArgs) {
		return arityError(c.cmd)
	}
	ns := [len(throttleArgs)]int64{3: 1}
	for i, word := range args[2:] {
		n, err := parseInt(word)
		if arg := &throttleArgs[i]; err != nil || n < arg.least || n > arg.most {
			return fmt.Errorf("invalid %s %s: want a whole number from %d to %d", arg.name, ascii.Quote(word), arg.least, arg.most)
		}
		ns[i] = n
	}
	request := limit.Request{
		Limit: limit.Limit{Algorithm: limit.Bucket, Burst: ns[0] + 1, Max: ns[1], Window: time.Duration(ns[2]) * time.Second},
		Cost:  ns[3],
	}
	var d limit.Decision
	if err := c.tx.Decide(c.keys[0], &request, &d); err != nil {
		return err
	}
	retry := int64(-1)
	if d.RetryAfterMs > 0 {
		retry = secondsUp(d.RetryAfterMs)
	}
	c.ints(number.OneIf(!d.Allowed), d.Limit, d.Remaining, retry, secondsUp(d.ResetAtMs-c.tx.UnixMilli()))
	return nil
}

func secondsUp(ms int64) int64 { return (ms + 999) / 1000 }
