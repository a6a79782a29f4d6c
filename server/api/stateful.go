package api

import "rlserver/internal/ascii"

// checkStateless refuses a command whose purpose is to change a connection. That refuses
// its whole pipeline: what follows a SELECT or a MULTI was not meant to run without it.
func checkStateless(words [][]byte) *refusal {
	var buffer [len("punsubscribe")]byte
	if len(words[0]) > len(buffer) {
		return nil
	}
	var advice string
	switch string(ascii.AppendLower(buffer[:0], words[0])) {
	case "multi", "exec", "discard":
		advice = "send the commands of a transaction to /multi-exec"
	case "watch", "unwatch":
		advice = "use a script to read and write as one"
	case "auth":
		advice = "send the password as the bearer token"
	case "subscribe", "unsubscribe", "psubscribe", "punsubscribe", "monitor":
		advice = "listen with a Redis client"
	case "hello", "reset", "quit":
		advice = "leave it out"
	case "select":
		if len(words) == 2 && string(words[1]) == "0" {
			return nil
		}
		advice = "every request uses database 0"
	case "client":
		if !hasSubcommand(words, "SETNAME") && !hasSubcommand(words, "TRACKING") {
			return nil
		}
		advice = "leave it out"
	default:
		return nil
	}
	return badRequest("%s changes a connection, which a request over HTTP cannot do: %s", ascii.Quote(words[0]), advice)
}

// labelsSession reports whether a command is CLIENT SETINFO. Upstash's client has a method
// for that, so it is run, and the session ends with the request.
func labelsSession(words [][]byte) bool {
	return ascii.Is(words[0], "CLIENT") && hasSubcommand(words, "SETINFO")
}

func hasSubcommand(words [][]byte, name string) bool {
	return len(words) > 1 && ascii.Is(words[1], name)
}
