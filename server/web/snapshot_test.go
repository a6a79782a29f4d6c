package web

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/service"
)

func TestSnapshotOfALoadingServer(t *testing.T) {
	assert.JSONEq(t, `{"version": "v1", "state": "loading", "uptimeSeconds": 0}`, get(New(Config{Version: "v1"}), "/status.json").Body.String())
}

func TestSnapshotOfAServerInTrouble(t *testing.T) {
	source := busySource(t)
	source.status.NotReady = errors.New("the server is stopping")
	source.refused = []engine.KeyCount{{Key: "login:ada", Count: 9}, {Key: "\xff", Count: 5}}
	source.shadow = []engine.KeyCount{{Key: "api:acme", Count: 15}}
	assert.JSONEq(t, `{
		"version": "v1", "state": "unready", "uptimeSeconds": 3600,
		"problems": [
			{"title": "Commands on keys are failing.", "cause": "the server is stopping"},
			{"title": "Changes are not reaching the disk.", "cause": "disk full"},
			{"title": "The rules file is bad, so the last good rules stay in force.", "cause": "line 2: no limit"}
		],
		"decisions": {"admitted": 29, "refused": 14, "wouldRefuse": 15},
		"memory": {"keys": 12, "usedBytes": 1024, "maxBytes": 4096, "refusedCalls": 2},
		"persistence": {"mode": "interval", "failing": true, "lagSeconds": 1.5, "writtenBytes": 10, "backingUp": false, "backupAgeSeconds": null},
		"clients": {"connected": 3, "max": 4, "rejected": 6, "commands": 7, "errors": 35},
		"refused": {"minutes": 5, "keys": [{"key": "login:ada", "count": 9}, {"key": "\"\\xff\"", "count": 5}]},
		"shadow": {"minutes": 5, "keys": [{"key": "api:acme", "count": 15}]},
		"rules": {
			"count": 10000, "busiest": [{"pattern": "7:*", "limits": ["sliding 1 1d"], "admitted": 1, "refused": 2, "wouldRefuse": 0}],
			"unused": 9999,
			"firstUnused": ["0:*", "1000:*", "1001:*", "1002:*", "1003:*", "1004:*", "1005:*", "1006:*", "1007:*", "1008:*"]
		}
	}`, get(showing(source, Config{}), "/status.json").Body.String())
}

func TestWhatIsNotInUseHasNoSection(t *testing.T) {
	snap := takeSnapshot(new(fakeSource))
	assert.Equal(t, "ready", snap.State)
	assert.Equal(t, "off", snap.Persistence.Mode)
	assert.Empty(t, snap.Problems)
	assert.Nil(t, snap.Shadow)
	assert.Nil(t, snap.Rules)
}

func TestABackupSinceTheStartHasAnAge(t *testing.T) {
	source := busySource(t)
	source.status.Disk.SavedAt = time.Now().Add(-time.Minute)
	age := takeSnapshot(source).Persistence.BackupAgeSeconds
	require.NotNil(t, age)
	assert.GreaterOrEqual(t, *age, 60.0)
}

func TestOnlyTheBusiestRulesAreListed(t *testing.T) {
	calls := make(map[int]int)
	for rule := range 15 {
		calls[rule] = rule
	}
	var patterns []string
	for _, row := range rulesOf(&service.Status{Rules: numberedRules(t, 20, calls)}).Busiest {
		patterns = append(patterns, row.Pattern)
	}
	assert.Equal(t, []string{"14:*", "13:*", "12:*", "11:*", "10:*", "9:*", "8:*", "7:*", "6:*", "5:*"}, patterns)
}

func TestAClockInDoubtHasABannerAndAMetric(t *testing.T) {
	source := &fakeSource{status: service.Status{ClockDoubt: -90 * time.Second}}
	problems := takeSnapshot(source).Problems
	require.Len(t, problems, 1)
	assert.Equal(t, "The clock is in doubt.", problems[0].Title)
	assert.Contains(t, problems[0].Cause, "is 1m30s behind the date")
	assert.Contains(t, get(showing(source, Config{}), "/metrics").Body.String(), "\nrlserver_clock_doubt_seconds -90\n")
}
