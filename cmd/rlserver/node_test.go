package main

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func TestANodeRefusesToStartAndSaysWhatToDo(t *testing.T) {
	busy, err := net.Listen("tcp", loopback("0"))
	require.NoError(t, err)
	defer busy.Close()
	self, peer := loopback(resptest.FreePort(t)), loopback(resptest.FreePort(t))
	addr, peers, dir, secret := " --cluster-addr "+self, " --cluster-peers "+peer, " --dir "+t.TempDir(), " RLSERVER_CLUSTER_SECRET=hunter2"
	good := addr + peers + dir + secret
	for args, want := range map[string]string{
		peers + dir + secret:                                 "not --cluster-addr",
		"--cluster-shards 3":                                 "not --cluster-addr",
		"--cluster-announce " + self:                         "not --cluster-addr",
		addr + peers + secret:                                "needs --dir",
		addr + peers + dir:                                   "set RLSERVER_CLUSTER_SECRET",
		addr + dir + secret:                                  "needs --cluster-peers",
		addr + dir + secret + " --cluster-peers " + self:     "needs --cluster-peers",
		good + " --cluster-secret-file x":                    "not both",
		addr + peers + dir + " --cluster-secret-file absent": "cannot use --cluster-secret-file: open absent",
		good + " --cluster-bind 127.0.0.1:1":                 "--cluster-bind takes an address",
		good + " --sync 1s":                                  "leave out --sync",
		good + " --cluster-shards 65":                        "from 1 to 64",
		good + " --cluster-shards=-1":                        "from 1 to 64",
		good + " --cluster-peers 127.0.0.1":                  "--cluster-peers needs a host and port",
		good + " --cluster-addr :7379":                       "--cluster-addr needs a host and port",
		good + " --cluster-addr 0.0.0.0:7379":                "--cluster-addr needs a host and port",
		good + " --cluster-addr 127.0.0.1:0":                 "--cluster-addr needs a host and port",
		good + " --cluster-announce 0.0.0.0":                 "--cluster-announce needs a host and port",
		good + " --cluster-announce 127.0.0.1:redis":         "--cluster-announce needs a host and port",
		good + " --cluster-addr " + busy.Addr().String():     "a free port of its own",
		addr + peers + dir + " --cluster-secret my hunter2":  "cannot tell where the secret ends",
	} {
		p := start(t, strings.Fields(args+" --port "+resptest.FreePort(t))...)
		assert.NotZero(t, p.ExitCode(), args)
		assert.Contains(t, p.Log(), want, args)
		assert.NotContains(t, p.Log(), "hunter2", args)
	}
}

func TestManagingSaysWhatIsWrong(t *testing.T) {
	nobody := loopback(resptest.FreePort(t))
	flags := " --cluster-secret hunter2 --cluster-peers " + nobody
	forClients := resptest.FreePort(t)
	start(t, "--port", forClients).Dial("tcp", loopback(forClients))
	for args, want := range map[string]string{
		"status":                "--cluster-peers",
		"status" + flags:        "no node answers:\n" + nobody,
		"add " + nobody + flags: "no node answers",
		"status" + flags + "," + loopback(forClients): "not its port for clients",
		"add 127.0.0.1" + flags:                       "needs a host and port",
		"replace 127.0.0.1 " + nobody + flags:         "needs a host and port",
		"add --timeout 1ns " + nobody + flags:         "gave up waiting",
	} {
		p := start(t, strings.Fields("cluster "+args)...)
		assert.NotZero(t, p.ExitCode(), args)
		assert.Contains(t, p.Log(), want, args)
		assert.NotContains(t, p.Log(), "hunter2", args)
	}
}

func TestWhereClientsAreToldToFindANode(t *testing.T) {
	for want, opts := range map[string]options{
		"127.0.0.1:6379":  {Bind: []string{"127.0.0.1"}, Port: 6379},
		"10.0.0.1:6379":   {Bind: []string{"0.0.0.0"}, Port: 6379},
		"10.0.0.1:6380":   {tlsOptions: tlsOptions{TLSPort: 6380}},
		"[::1]:6379":      {Bind: []string{"::1"}, Port: 6379},
		"a.example:6379":  {Bind: []string{"127.0.0.1"}, Port: 6379, clusterOptions: clusterOptions{ClusterAnnounce: "a.example"}},
		"a.example:16379": {Bind: []string{"127.0.0.1"}, Port: 6379, clusterOptions: clusterOptions{ClusterAnnounce: "a.example:16379"}},
	} {
		opts.ClusterAddr = "10.0.0.1:7379"
		assert.Equal(t, want, opts.announced())
	}
}

func TestPeersMayBeSeparatedByCommasOrSpaces(t *testing.T) {
	peers, err := peerAddresses([]string{"A.example:1 b.example:2", " [::1]:3", ""})
	require.NoError(t, err)
	assert.Equal(t, []string{"a.example:1", "b.example:2", "[::1]:3"}, peers)
}

func TestWhereTLSClientsAreToldToFindANode(t *testing.T) {
	for want, opts := range map[string]options{
		"":                {Port: 6379},
		"10.0.0.1:6380":   {Port: 6379, tlsOptions: tlsOptions{TLSPort: 6380}},
		"10.0.0.1:6381":   {tlsOptions: tlsOptions{TLSPort: 6381}},
		"a.example:6380":  {Port: 6379, tlsOptions: tlsOptions{TLSPort: 6380}, clusterOptions: clusterOptions{ClusterAnnounce: "a.example:6379"}},
		"a.example:16379": {tlsOptions: tlsOptions{TLSPort: 6380}, clusterOptions: clusterOptions{ClusterAnnounce: "a.example:16379"}},
		"a.example:16380": {Port: 6379, tlsOptions: tlsOptions{TLSPort: 6380}, clusterOptions: clusterOptions{ClusterAnnounce: "a.example:16379", ClusterAnnounceTLSPort: 16380}},
	} {
		opts.ClusterAddr = "10.0.0.1:7379"
		assert.Equal(t, want, opts.announcedTLS())
	}
}
