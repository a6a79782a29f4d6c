package script

import "time"

var started = time.Now()

// Scripts only subtract one clock from another, so the time since the start
// serves for the processor time, which would count other scripts too.
var osFunctions = map[string]function{
	"clock": func(s state) int { return s.returnNumber(time.Since(started).Seconds()) },
}
