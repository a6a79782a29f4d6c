package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func titlesOf(problems []problem) (titles []string) {
	for _, p := range problems {
		titles = append(titles, p.Title)
	}
	return titles
}

func TestFullMemoryHasABannerWhileItLasts(t *testing.T) {
	s := newSite(t, siteSetup{maxMemory: 4 << 20})
	for i := 0; !strings.HasPrefix(s.Call("RL.FIXED", fmt.Sprintf("%02000d", i), "1", "1d").String(), "-OOM"); i++ {
		require.Less(t, i, 10_000)
	}
	assert.True(t, s.service.Status().MemoryFull, "so the banner stays with no further call")
	snap := s.awaitState("impaired")
	assert.Equal(t, []string{"Memory is full."}, titlesOf(snap.Problems))
	assert.True(t, snap.Memory.Full)

	s.repeat(1, "FLUSHALL")
	s.awaitState("ready")
}

func TestTheLimitOnClientsHasABannerWhileItLasts(t *testing.T) {
	s := newSite(t, siteSetup{maxClients: 2})
	second := resptest.Dial(t, "tcp", s.Conn.RemoteAddr().String())
	require.Equal(t, "+PONG", second.Do("PING"))
	assert.Contains(t, s.awaitState("impaired").Problems[0].Advice, "--maxclients is reached")

	require.NoError(t, second.Conn.Close())
	s.awaitState("ready")
}

func TestUnknownCommandsHaveABannerThatNamesThem(t *testing.T) {
	s := newSite(t, siteSetup{})
	s.Do("XADD a * b c")
	s.Do("PFADD a b")
	problems := s.awaitState("impaired").Problems
	require.Len(t, problems, 1)
	assert.Equal(t, "pfadd, xadd", problems[0].Cause)
}

func TestATroubleOnAnyNodeHasABanner(t *testing.T) {
	now := time.Now()
	for title, c := range map[string]struct {
		trouble      service.NodeStatus
		state, cause string
	}{
		"Memory is full.":                                      {service.NodeStatus{Memory: service.MemoryStatus{Full: true}}, "impaired", ""},
		"New clients are being turned away.":                   {service.NodeStatus{Clients: service.ClientsStatus{Full: true}}, "impaired", ""},
		"Changes are not reaching the disk.":                   {service.NodeStatus{DiskErr: "disk full"}, "impaired", "disk full"},
		"The ACL file did not reload.":                         {service.NodeStatus{FileErrs: map[string]string{"acl": "line 1\nline 2"}}, "impaired", "line 1\nline 2"},
		"A client's calls are failing with CROSSSLOT.":         {service.NodeStatus{CrossSlot: true}, "impaired", ""},
		"A client sends commands that rlserver does not have.": {service.NodeStatus{UnknownCommands: []string{"xadd"}}, "impaired", "xadd"},
		"The TLS certificate has expired.":                     {service.NodeStatus{CertificateExpiry: now.Add(-time.Hour)}, "impaired", "valid until"},
		"The TLS certificate expires soon.":                    {service.NodeStatus{CertificateExpiry: now.Add(time.Hour)}, "warning", "valid until"},
		"The last backup failed.":                              {service.NodeStatus{BackupErr: "read-only"}, "warning", "read-only"},
		"The clock is in doubt.":                               {service.NodeStatus{ClockDoubt: -90 * time.Second}, "warning", "is 1m30s behind the date"},
		"A node is not ready.":                                 {service.NodeStatus{NotReady: "catching up"}, "warning", "catching up"},
	} {
		o := threeNodes()
		o.At, o.Nodes[0].Status.CertificateExpiry = now, now.Add(renewWithin)
		o.Nodes[1].Status, o.Nodes[2].Status = &c.trouble, &c.trouble
		snap := snapshotOf(o, admin)
		assert.Equal(t, c.state, snap.State, title)
		require.Equal(t, []string{title}, titlesOf(snap.Problems))
		assert.Equal(t, []string{"b:1", "c:1"}, snap.Problems[0].Nodes, title)
		assert.Contains(t, snap.Problems[0].Cause, c.cause, title)
	}
}

func TestAShardWithNoLeaderIsSaidOnceAndFirst(t *testing.T) {
	o := threeNodes()
	o.Local.Cluster.Shards[0].Copies[0].Leader = false
	for _, node := range o.Nodes {
		node.Status.NotReady = "shard 0 has no leader that this node can reach"
	}
	o.Nodes[0].Status.BackupErr, o.Nodes[2].Status.CrossSlot = "read-only", true
	assert.Equal(t, []string{
		"Shard 0 has no leader that this node can reach.", "A client's calls are failing with CROSSSLOT.", "The last backup failed.",
	}, titlesOf(problemsOf(o, admin)))
}

func TestAFilesErrorIsOnlyForThoseWhoMayKnowWhatIsInIt(t *testing.T) {
	users := usersOf(t, "user team on >team ~team:* +@all\nuser viewer on >viewer ~* +rl.top +rl.rules\n")
	o := threeNodes()
	o.Nodes[1].Status.FileErrs = map[string]string{"acl": "user root", "rules": "customer:acme"}
	for name, want := range map[string][]string{"team": {"", ""}, "viewer": {"", "customer:acme"}} {
		problems := problemsOf(o, users.Find(name))
		require.Len(t, problems, 2)
		assert.Equal(t, want, []string{problems[0].Cause, problems[1].Cause}, name)
	}
}
