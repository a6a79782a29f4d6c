package resp

import "bytes"

// maxModelArgs is the most arguments of a command that is kept as a model.
const maxModelArgs = 12

// A model is the last command that redcon parsed, cut around its first argument.
//
// A pipeline mostly repeats one command on different keys. When all the bytes
// around the key are the same, so is the result of parsing them, and comparing
// them instead saves a sixth of the server's time.
type model struct {
	before, after []byte // views of the Reader's buffer; before is nil if there is no model
	name          []byte
	rest          [maxModelArgs - 2][]byte // the arguments in after
	restLen       int
}

// set makes a model of a frame and the arguments in it, if it can.
func (m *model) set(frame []byte, args [][]byte) {
	if len(args) < 2 || len(args) > maxModelArgs {
		if m.before != nil {
			*m = model{}
		}
		return
	}
	endOf := func(arg []byte) int { return cap(frame) - cap(arg) + len(arg) }
	m.before, m.after = frame[:endOf(args[0])+len("\r\n")], frame[endOf(args[1]):]
	m.name, m.restLen = args[0], copy(m.rest[:], args[2:])
}

// repeat returns the command that b starts with, if it is all there and differs
// from the model only in a short first argument. Its other words are the model's.
func (r *Reader) repeat(b []byte, limits *Limits) [][]byte {
	m := &r.model
	if m.before == nil || !bytes.HasPrefix(b, m.before) {
		return nil
	}
	start, end := shortArgument(b, len(m.before))
	length := end + len(m.after)
	if end == 0 || length > min(len(b), limits.CommandBytes) || !bytes.Equal(b[end:length], m.after) {
		return nil
	}
	r.start += length
	first := len(r.args)
	r.args = append(r.args, m.name, b[start:end])
	r.args = append(r.args, m.rest[:m.restLen]...)
	return r.args[first:]
}
