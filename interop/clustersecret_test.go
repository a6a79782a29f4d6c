package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	oldSecret, newSecret = "the-old-secret-of-these-tests\n", "the-new-secret-of-these-tests\n"

	secretFileFlag = "--cluster-secret-file="
	closedForOld   = "knows only a secret that has been dropped"
)

// secretInFile returns the flag for a new file of secrets.
func secretInFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return secretFileFlag + path
}

// rewriteSecrets changes the node's file, and waits until the node has logged a message once more.
func (n *node) rewriteSecrets(text, message string) {
	before := strings.Count(n.Log(), message)
	require.NoError(n.cluster.t, os.WriteFile(strings.TrimPrefix(n.secretFlag, secretFileFlag), []byte(text), 0o600))
	n.cluster.await("the log says "+message, func() bool { return strings.Count(n.Log(), message) > before })
}

func TestTheClustersSecretIsChangedUnderLoadWithNoError(t *testing.T) {
	const reloaded = "reloaded the cluster's secret"
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.secretFlag = secretInFile(t, oldSecret)
	}
	c.start()
	// A fourth node stands for whoever has the old secret, and is connected already.
	leftOut := c.add(thisMachine)
	leftOut.secretFlag = secretInFile(t, oldSecret)
	leftOut.start()
	status := func(secrets string) (string, error) {
		output, err := exec.CommandContext(t.Context(), rlserver, "cluster", "status", "--cluster-peers", c.peers, secretInFile(t, secrets)).CombinedOutput()
		return string(output), err
	}
	for _, change := range []string{"add", "remove"} {
		run(t, rlserver, "cluster", change, leftOut.peerAddr, "--cluster-peers", c.peers, leftOut.secretFlag)
	}
	members := c.others(leftOut)
	c.await("the members lead every group", func() bool { return !strings.Contains(strings.Join(members[0].leaders(), " "), leftOut.peerAddr) })
	c.settle() // status fails while a shard is between leaders

	c.underLoad(members, func() {
		members[0].rewriteSecrets("", "was not reloaded")
		for i, n := range members {
			n.rewriteSecrets([]string{oldSecret + newSecret, newSecret + oldSecret}[i%2], reloaded)
		}
		for _, secrets := range []string{oldSecret, newSecret, newSecret + oldSecret} {
			output, err := status(secrets)
			require.NoError(t, err, output)
		}
		for _, n := range members {
			n.rewriteSecrets(newSecret, reloaded)
		}
		c.await("every member has cut off the node that was left out", func() bool {
			return !leftOut.ready() && strings.Contains(members[0].Log(), closedForOld) &&
				strings.Contains(members[1].Log(), closedForOld) && strings.Contains(members[2].Log(), closedForOld)
		})
	})
	for _, n := range members {
		assert.NotContains(t, n.Log(), "secret-of-these-tests")
	}
	output, err := status(oldSecret)
	assert.Error(t, err)
	assert.Contains(t, output, "the peer has another --cluster-secret")

	// Nothing on the disks depends on the secret that it was written under.
	require.Equal(t, "+OK", members[0].call("SET", "kept", "yes").String())
	for _, n := range c.nodes {
		n.kill()
	}
	for _, n := range members {
		n.secretFlag = clusterSecret
		n.start()
	}
	c.await("it is ready", members[0].ready)
	assert.Equal(t, "yes", members[0].call("GET", "kept").Text)
}
