//go:build linux

package main

import "rlserver/bench/internal/proc"

var userCosts = comparisonTable{title: "An ACL file, beside rlserver without one", sharesRounds: true, rows: []comparison{
	at(16, 0.97, subject{withUsers, rlSliding}, ours(rlSliding)),
}}

// The load does not log in, so it is the default user that is confined. A password
// is checked once for a connection, and costs a decision nothing.
var withUsers = singleProcess("--aclfile", func(b *bench) proc.Program {
	program := b.rlserver.With("--aclfile", "users.acl")
	program.Files = map[string][]byte{"users.acl": []byte("user default on nopass ~login:* ~quota:* ~key:* +@all -@admin\n")}
	return program
})
