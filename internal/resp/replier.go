package resp

// The version of Redis whose replies the server follows. Clients and scripts
// read it to decide what they may send.
const (
	RedisVersion       = "8.8.0"
	RedisVersionNumber = 0x080800
)

// A Replier takes the reply to a command. A [Writer] makes bytes of it, and a
// script makes Lua values. The methods are described on Writer.
type Replier interface {
	OK()
	Status(s string)
	Error(s string)
	Int(n int64)
	Ints(ns ...int64)
	Double(f float64)
	Decimal(digits []byte)
	Bulk(b []byte)
	String(s string)
	Strings(ss ...string)
	Text(text []byte)
	Null()
	NullArray()
	Array(n int)
	Map(n int)
	Set(n int)
	RESP3() bool
}
