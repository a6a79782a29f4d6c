package web

import (
	"errors"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/service"
	"rlserver/persist"
)

func TestSnapshotOfALoadingServer(t *testing.T) {
	assert.JSONEq(t, `{"version": "v1", "state": "loading", "uptimeSeconds": 0}`, get(New(Config{Version: "v1"}), "/status.json").Body.String())
}

func TestSnapshotOfAServerInTrouble(t *testing.T) {
	o := &service.Overview{
		At: time.UnixMilli(1000), Rate: &service.Traffic{Admitted: 1.5, Refused: 2, WouldRefuse: 3, Commands: 4, Errors: 5},
		Local: service.Status{
			Version: "v1", Uptime: time.Hour, NotReady: errors.New("the server is stopping"),
			Disk: &persist.Status{Lag: 1500 * time.Millisecond, WrittenBytes: 10},
		},
		Nodes: []service.Node{{Status: &service.NodeStatus{
			NotReady: "the server is stopping", DiskErr: "disk full", Counts: service.Traffic{WouldRefuse: 15}, ShardKeys: []int{12},
			Memory:  service.MemoryStatus{Used: 1024, Max: 3072, Process: 4096, RefusedCalls: 2},
			Clients: service.ClientsStatus{Open: 3, Max: 4, Rejected: 6},
			Refused: []service.TopKey{{Key: []byte("login:ada"), Count: 9}}, WouldRefuse: []service.TopKey{{Key: []byte("api:acme"), Count: 15}},
		}}},
	}
	w := httptest.NewRecorder()
	writeJSON(w, snapshotOf(o, admin))
	assert.JSONEq(t, `{
		"version": "v1", "state": "unready", "uptimeSeconds": 3600,
		"problems": [
			{"impairs": true, "title": "Commands on keys are failing.", "cause": "the server is stopping"},
			{"impairs": true, "title": "Changes are not reaching the disk.", "advice": "Check the disk and its free space.", "cause": "disk full"}
		],
		"decisions": {"atMs": 1000, "hasShadow": true, "perSecond": {"admitted": 1.5, "refused": 2, "wouldRefuse": 3, "commands": 4, "errors": 5}},
		"memory": {"keys": 12, "usedBytes": 1024, "maxBytes": 3072, "processBytes": 4096, "full": false, "refusedCalls": 2},
		"persistence": {"mode": "interval", "failing": true, "lagSeconds": 1.5, "writtenBytes": 10, "backingUp": false, "backupAgeSeconds": null},
		"clients": {"connected": 3, "max": 4, "full": false, "rejected": 6},
		"refused": {"minutes": 5, "keys": [{"key": "login:ada", "count": 9}]},
		"shadow": {"minutes": 5, "keys": [{"key": "api:acme", "count": 15}]}
	}`, w.Body.String())
}

func TestWhatIsNotInUseHasNoSection(t *testing.T) {
	snap := newSite(t, siteSetup{}).snapshot()
	assert.Equal(t, "ready", snap.State)
	assert.Equal(t, "off", snap.Persistence.Mode)
	assert.Empty(t, snap.Problems)
	assert.Empty(t, snap.Lacking)
	assert.Nil(t, snap.Shadow)
	assert.Nil(t, snap.Rules)
	assert.Nil(t, snap.Cluster)
}

func TestABackupSinceTheStartHasAnAge(t *testing.T) {
	disk := &persist.Status{BackupStatus: persist.BackupStatus{SavedAt: time.Now().Add(-time.Minute)}}
	age := persistenceOf(&service.Overview{Local: service.Status{Uptime: time.Hour, Disk: disk}}).BackupAgeSeconds
	require.NotNil(t, age)
	assert.GreaterOrEqual(t, *age, 60.0)
}

func TestAClockInDoubtHasAMetric(t *testing.T) {
	source := &fakeSource{status: service.Status{ClockDoubt: -90 * time.Second}}
	assert.Contains(t, get(showing(source, Config{}), "/metrics").Body.String(), "\nrlserver_clock_doubt_seconds -90\n")
}
