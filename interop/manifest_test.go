package interop

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// A kubeObject is one document of deploy/kubernetes.yaml, with the fields that tests act on.
type kubeObject struct {
	text string

	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name string }
	Data       map[string]string
	Spec       struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Template    struct{ Spec podSpec }
	}
}

type podSpec struct {
	EnableServiceLinks *bool `yaml:"enableServiceLinks"`
	Containers         []containerSpec
	Volumes            []struct {
		Name      string
		ConfigMap *struct{ Name string } `yaml:"configMap"`
		Secret    *struct{}
	}
}

type containerSpec struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Liveness  probeSpec `yaml:"livenessProbe"`
	Readiness probeSpec `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type probeSpec struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// A manifest holds its objects by kind and name, as in "Service/rlserver".
type manifest map[string]kubeObject

func readManifest(t *testing.T) manifest {
	t.Helper()
	text, err := os.ReadFile("../deploy/kubernetes.yaml")
	require.NoError(t, err)
	m := make(manifest)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object := kubeObject{text: document}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		m[object.Kind+"/"+object.Metadata.Name] = object
	}
	return m
}

func (m manifest) statefulSet() kubeObject  { return m["StatefulSet/rlserver"] }
func (m manifest) container() containerSpec { return m.statefulSet().Spec.Template.Spec.Containers[0] }

// port returns the number of a named port, or "".
func (c containerSpec) port(name string) string {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.Number
		}
	}
	return ""
}
