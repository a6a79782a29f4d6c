package interop

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pod is a node that is started as a kubelet would start the container of deploy/kubernetes.yaml.
type pod struct {
	*node
	spec       containerSpec
	name, host string // its own name, and its name in DNS
	names      *nameServer
	mounts     *strings.Replacer // from paths in the container to the test's
	overrides  []string          // further variables
}

// newPods returns the manifest's pods, which are not started, and whose names do not resolve.
func newPods(t *testing.T, machines []machine, shards int) (c *cluster, pods []*pod) {
	t.Helper()
	m, names := readManifest(t), startNameServer(t, kubeNamespace+".svc.cluster.local")
	set := m.statefulSet().Spec
	require.Len(t, machines, set.Replicas)
	require.Equal(t, new(false), set.Template.Spec.EnableServiceLinks, "or a pod has variables that these tests leave out")
	c = &cluster{t: t, shards: shards, program: rlserver, secretFlag: clusterSecret, password: "the-password-of-these-tests"}
	secrets := map[string]string{"password": c.password, "cluster-secret": "the-secret-of-these-tests"}
	for i, machine := range machines {
		p := &pod{node: c.add(machine), spec: m.container(), name: fmt.Sprint("rlserver-", i), names: names}
		p.host = p.name + "." + set.ServiceName
		p.mounts = mountVolumes(t, m, secrets)
		if shards > 1 {
			p.overrides = []string{fmt.Sprint("RLSERVER_CLUSTER_SHARDS=", shards)}
		}
		pods = append(pods, p)
	}
	return c, pods
}

// mountVolumes makes a directory for each of the container's volumes, with its files.
func mountVolumes(t *testing.T, m manifest, secrets map[string]string) *strings.Replacer {
	t.Helper()
	files := make(map[string]map[string]string)
	for _, volume := range m.statefulSet().Spec.Template.Spec.Volumes {
		if volume.ConfigMap != nil {
			files[volume.Name] = m["ConfigMap/"+volume.ConfigMap.Name].Data
		} else if volume.Secret != nil {
			files[volume.Name] = secrets
		}
	}
	var paths []string
	for _, mount := range m.container().Mounts {
		dir := t.TempDir()
		paths = append(paths, mount.Path, dir)
		require.NoError(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700)) // as on a new disk
		for name, text := range files[mount.Name] {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o400))
		}
	}
	return strings.NewReplacer(paths...)
}

// command returns the words that run rlserver with the container's variables, and no others.
func (p *pod) command(args ...string) []string {
	fields := map[string]string{"metadata.name": p.name, "status.podIP": p.ip}
	var env, references []string
	for _, v := range p.spec.Env {
		value := p.mounts.Replace(strings.NewReplacer(references...).Replace(v.Value)) + fields[v.ValueFrom.FieldRef.FieldPath]
		env, references = append(env, v.Name+"="+value), append(references, "$("+v.Name+")", value)
	}
	return slices.Concat([]string{"env", "-i"}, env, p.overrides, []string{rlserver}, args)
}

func (p *pod) start() {
	p.server.host, p.port = p.ip, p.spec.port("redis")
	p.peerAddr, p.httpAddr = net.JoinHostPort(p.host, p.spec.port("peers")), net.JoinHostPort(p.ip, p.spec.port(p.spec.Readiness.Get.Port))
	p.launch(p.command(p.spec.Args...)...)
	p.cluster.await("it is alive", func() bool { return p.passes(p.spec.Liveness.Get.Path) })
}

func (p *pod) ready() bool { return p.passes(p.spec.Readiness.Get.Path) }
func (p *pod) publish()    { p.names.publish(p.host, p.ip) }

// moveTo gives the pod's machine another IP address. What is sent to the old one is lost.
func (p *pod) moveTo(ip string) {
	p.configure(p.cluster.t, "address flush dev eth0", "address add "+ip+"/24 dev eth0")
	p.ip = ip
}

func startPods(t *testing.T, machines []machine, shards int) (c *cluster, pods []*pod) {
	t.Helper()
	c, pods = newPods(t, machines, shards)
	for _, p := range pods {
		p.publish()
		p.start()
	}
	c.settle()
	return c, pods
}

func TestPodsStartBeforeTheirNamesResolveAndThenFoundACluster(t *testing.T) {
	t.Parallel() // they mostly wait
	inOwnNetwork(t, func(machines []machine) {
		c, pods := newPods(t, machines, 1)
		for _, p := range pods {
			p.start()
			c.await("it has tried its peers", func() bool { return strings.Contains(p.Log(), "no such host") })
			assert.False(t, p.ready())
		}
		for _, p := range pods {
			p.publish()
		}
		c.settle()

		for i := range 6 { // the manifest's rule allows five
			assert.Regexp(t, fmt.Sprintf(`^\[%d 5 `, min(1, 5-i)), pods[i%3].call("RL.CHECK", "login:ada").String())
		}
		assert.Contains(t, pods[0].dial().Do("RL.CHECK login:ada"), "NOAUTH")
		exec := slices.Concat(pods[0].enter, pods[0].command("cluster", "status"))
		status := run(t, exec[0], exec[1:]...)
		for _, p := range pods {
			assert.Regexp(t, p.peerAddr+` +`+p.addr()+` +up`, status)
		}
	})
}

func TestARollingUpdateGivesEachPodAnotherIPAddressAndShowsNoError(t *testing.T) {
	t.Parallel()
	inOwnNetwork(t, func(machines []machine) {
		c, pods := startPods(t, machines, 1)
		for i, p := range slices.Backward(pods) {
			c.underLoad(c.others(p.node), func() {
				p.stop()
				p.moveTo(fmt.Sprint("192.0.2.", 11+i))
				p.start()
				p.publish()
				c.await("it is ready", p.ready)
			})
		}
		slots := pods[0].call("CLUSTER", "SLOTS").String()
		for _, p := range pods {
			assert.Contains(t, slots, `"`+p.ip+`"`, "cluster clients are told the new addresses")
		}
	})
}

// If it were ready, the leader could be stopped next, and leave two nodes that cannot work together.
func TestAPodIsNotReadyWhileAnyPeerLooksForItAtItsOldAddress(t *testing.T) {
	t.Parallel()
	inOwnNetwork(t, func(machines []machine) {
		c, pods := startPods(t, machines, 1)
		followers := c.others(c.leader(0))
		p, outdated := pods[slices.Index(c.nodes, followers[0])], followers[1]
		p.stop()
		p.names.publishFor(outdated.ip, p.host, p.ip)
		p.moveTo("192.0.2.11")
		p.publish()
		p.start()
		c.await("it has reached its peers", func() bool { return strings.Count(p.Log(), "reached a peer") >= 2 })
		assert.Never(t, p.ready, 3*time.Second, 50*time.Millisecond)
		p.names.publishFor(outdated.ip, p.host, p.ip)
		c.await("it is ready", p.ready)
	})
}

func TestNothingIsForwardedToTheOldAddressOfAPodThatLostPower(t *testing.T) {
	t.Parallel()
	inOwnNetwork(t, func(machines []machine) {
		c, pods := startPods(t, machines, 3)
		c.underLoad(c.nodes, func() {}) // each node now has a connection for forwarding to each other
		p := pods[0]
		p.moveTo("192.0.2.11") // first, so that no peer hears that its connections are closed
		p.kill()
		p.start()
		p.publish()
		c.settle() // it leads a shard again
		c.underLoad(c.nodes, func() {})
	})
}
