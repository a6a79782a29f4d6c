package interop

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// switchIP is the address of the test itself, in its own network.
const switchIP = "192.0.2.254"

// inOwnNetwork runs the test again, in namespaces where it is root and has a network
// that leads nowhere. There it calls test with three machines on one switch. flags are for
// the test binary.
func inOwnNetwork(t *testing.T, test func(machines []machine), flags ...string) {
	t.Helper()
	const inside = "TEST_HAS_OWN_NETWORK"
	if os.Getenv(inside) != "" {
		test(plugIn(t))
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(os.Environ(), inside+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// With its own process IDs, all that it starts ends with it.
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err, "besides passing, it needs user namespaces, ip and nsenter")
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

func plugIn(t *testing.T) (machines []machine) {
	t.Helper()
	require.Equal(t, 1, os.Getpid(), "this must not change the network of a real machine")
	require.NoError(t, syscall.Mount("proc", "/proc", "proc", 0, ""), "nsenter finds processes there")
	thisMachine.configure(t, "link set lo up", "link add switch up type bridge", "address add "+switchIP+"/24 dev switch")
	for i := range 3 {
		holder := exec.CommandContext(t.Context(), "sleep", "infinity")
		holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		pid := strconv.Itoa(resptest.Start(t, holder).Process.Pid)
		m := machine{ip: fmt.Sprint("192.0.2.", i+1), enter: []string{"nsenter", "--net", "--target", pid}}
		// A bridge takes the lowest hardware address of its ports, so the first has it.
		thisMachine.configure(t, fmt.Sprintf("link add port%d address 02:00:00:00:01:0%[1]d up master switch type veth peer name eth0 netns %s", i, pid))
		m.configure(t, "link set lo up", "link set eth0 up", "address add "+m.ip+"/24 dev eth0")
		machines = append(machines, m)
	}
	return machines
}

func (m machine) configure(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		words := slices.Concat(m.enter, []string{"ip"}, strings.Fields(command))
		run(t, words[0], words[1:]...)
	}
}

// drop loses all that some nodes send to others, with no error to either, until
// mend is called. Clients still reach them all.
func drop(t *testing.T, from, to []*node) (mend func()) {
	t.Helper()
	forEachPair := func(command string) {
		for _, sender := range from {
			for _, receiver := range to {
				sender.configure(t, fmt.Sprintf(command, receiver.ip))
			}
		}
	}
	forEachPair("neighbour replace %s dev eth0 lladdr 02:00:00:00:00:00") // which is nobody's
	return func() { forEachPair("neighbour delete %s dev eth0") }
}
