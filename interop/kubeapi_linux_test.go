package interop

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const kubeNamespace = "limits"

// A controlPlane is etcd, kube-apiserver and some of Kubernetes' controllers, on
// loopback. It has no nodes, so its pods never run.
type controlPlane struct {
	t      *testing.T
	url    string
	client *http.Client
}

const kubeToken = "only-for-these-tests"

func startControlPlane(t *testing.T) *controlPlane {
	t.Helper()
	dir, cert, port := t.TempDir(), resptest.NewCertificate(t), resptest.FreePort(t)
	k := &controlPlane{t, "https://" + loopback + ":" + port, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: cert.Pool}}}}
	launch := func(program string, args ...string) *resptest.Process {
		p := resptest.Start(t, exec.CommandContext(t.Context(), program, args...))
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("%s:\n%s", program, p.Log())
			}
		})
		return p
	}
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}

	etcd := loopback + ":" + resptest.FreePort(t)
	launch("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls", "http://"+etcd,
		"--advertise-client-urls", "http://"+etcd, "--listen-peer-urls", "http://"+loopback+":"+resptest.FreePort(t)).Dial("tcp", etcd)
	launch("kube-apiserver", "--etcd-servers", "http://"+etcd, "--bind-address", loopback, "--secure-port", port,
		"--advertise-address", loopback, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "198.51.100.0/24",
		"--tls-cert-file", cert.CertFile, "--tls-private-key-file", cert.KeyFile,
		"--token-auth-file", write("tokens", kubeToken+",tester,1,system:masters\n"),
		"--service-account-issuer", k.url, "--service-account-key-file", cert.CertFile, "--service-account-signing-key-file", cert.KeyFile)
	k.await("/readyz", func(string) bool { return true })
	launch("kube-controller-manager", "--controllers", "statefulset,serviceaccount,disruption", "--leader-elect=false", "--secure-port", "0",
		"--kubeconfig", write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c, user: u}}], users: [{name: u, user: {token: %q}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]}`, kubeToken, k.url, cert.CertFile)))
	return k
}

// do returns an error for a refusal, and for a warning too.
func (k *controlPlane) do(method, path, contentType, body string) (string, error) {
	request, err := http.NewRequestWithContext(k.t.Context(), method, k.url+path, strings.NewReader(body))
	require.NoError(k.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + kubeToken}, "Content-Type": {contentType}}
	response, err := k.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if warnings := response.Header.Values("Warning"); response.StatusCode >= http.StatusMultipleChoices || warnings != nil {
		err = fmt.Errorf("%s %q: %s", response.Status, warnings, reply)
	}
	return string(reply), err
}

func (k *controlPlane) create(path, text string, query ...string) error {
	_, err := k.do(http.MethodPost, path+"?"+strings.Join(append(query, "fieldValidation=Strict"), "&"), "application/yaml", text)
	return err
}

// await gets a path until it is there and done, and returns it.
func (k *controlPlane) await(path string, done func(reply string) bool) string {
	k.t.Helper()
	for deadline := time.Now().Add(2 * resptest.Patience); ; time.Sleep(100 * time.Millisecond) {
		reply, err := k.do(http.MethodGet, path, "", "")
		if err == nil && done(reply) {
			return reply
		}
		require.True(k.t, time.Now().Before(deadline), "waited in vain for %s: %v %s", path, err, reply)
	}
}

// collection returns the path under which objects like this one are kept.
func (o kubeObject) collection() string {
	root := "/apis/"
	if o.APIVersion == "v1" {
		root = "/api/"
	}
	plural := strings.Replace(strings.ToLower(o.Kind)+"s", "policys", "policies", 1)
	return root + o.APIVersion + "/namespaces/" + kubeNamespace + "/" + plural
}

func TestKubernetesAcceptsTheManifestAndMakesItsPods(t *testing.T) {
	k, m := startControlPlane(t), readManifest(t)
	require.NoError(t, k.create("/api/v1/namespaces", `{apiVersion: v1, kind: Namespace, metadata: {name: `+kubeNamespace+`,
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}}}`))
	pods := kubeObject{APIVersion: "v1", Kind: "Pod"}.collection()

	set := m.statefulSet()
	for want, change := range map[string]*strings.Replacer{ // the checks can fail
		"unknown field":       strings.NewReplacer("readinessProbe", "readynessProbe"),
		"violate PodSecurity": strings.NewReplacer("runAsNonRoot: true", "runAsNonRoot: false"),
	} {
		assert.ErrorContains(t, k.create(set.collection(), change.Replace(set.text), "dryRun=All"), want)
	}
	k.await("/api/v1/namespaces/"+kubeNamespace+"/serviceaccounts/default", func(string) bool { return true })
	for name, object := range m {
		require.NoError(t, k.create(object.collection(), object.text), name)
	}

	// All three are made though none is ready, with the names at which their peers look for them.
	var list struct {
		Items []struct {
			Spec struct{ Hostname, Subdomain string }
		}
	}
	k.await(pods+"?labelSelector=app.kubernetes.io/name=rlserver", func(reply string) bool {
		require.NoError(t, json.Unmarshal([]byte(reply), &list))
		return len(list.Items) == 3
	})
	var peers []string
	for _, pod := range list.Items {
		peers = append(peers, pod.Spec.Hostname+"."+pod.Spec.Subdomain+":"+m.container().port("peers"))
	}
	assert.Contains(t, set.text, "value: "+strings.Join(peers, ",")+"\n")
	headless := k.await(m["Service/rlserver"].collection()+"/"+list.Items[0].Spec.Subdomain, func(string) bool { return true })
	assert.Contains(t, headless, `"clusterIP":"None"`)
	assert.Contains(t, headless, `"publishNotReadyAddresses":true`)

	// Once they are ready, as a kubelet would report, one may be evicted and a second may not.
	for _, pod := range list.Items {
		_, err := k.do(http.MethodPatch, pods+"/"+pod.Spec.Hostname+"/status", "application/merge-patch+json",
			`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`)
		require.NoError(t, err)
	}
	k.await(m["PodDisruptionBudget/rlserver"].collection(), func(reply string) bool { return strings.Contains(reply, `"disruptionsAllowed":1`) })
	evict := func(pod string) error {
		return k.create(pods+"/"+pod+"/eviction", "{apiVersion: policy/v1, kind: Eviction, metadata: {name: "+pod+"}}")
	}
	require.NoError(t, evict("rlserver-0"))
	assert.ErrorContains(t, evict("rlserver-1"), "disruption budget")
}
