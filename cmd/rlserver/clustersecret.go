package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"rlserver/internal/reload"
)

// shortSecret is the length below which a secret could be guessed offline.
const shortSecret = 16

// clusterSecretOptions are for a node, and for "rlserver cluster".
type clusterSecretOptions struct {
	ClusterSecret     string `placeholder:"SECRET" help:"What the nodes know each other by. Prefer RLSERVER_CLUSTER_SECRET or a file: other users can see flags."`
	ClusterSecretFile string `placeholder:"FILE" help:"The same from a file, which a node reloads. While the secret is being changed, the file has the old and the new on two lines."`
}

// clusterSecrets has a second only while the secret is being changed.
type clusterSecrets struct{ first, second string }

func (o *clusterSecretOptions) validateSecret() error {
	switch given := strings.TrimSpace(o.ClusterSecret) != ""; {
	case given && o.ClusterSecretFile != "":
		return errors.New("give the cluster's secret in --cluster-secret-file, or in --cluster-secret or RLSERVER_CLUSTER_SECRET, not both")
	case !given && o.ClusterSecretFile == "":
		return errors.New("set RLSERVER_CLUSTER_SECRET, --cluster-secret-file or --cluster-secret, the same for every node: make a secret with openssl rand -hex 16")
	}
	return nil
}

func (o *clusterSecretOptions) readSecrets() (clusterSecrets, error) {
	path := o.ClusterSecretFile
	if path == "" {
		return clusterSecrets{first: strings.TrimSpace(o.ClusterSecret)}, nil
	}
	lines, err := readSecretLines(path)
	if err != nil {
		return clusterSecrets{}, fmt.Errorf("cannot use --cluster-secret-file: %w", err)
	}
	secrets := clusterSecrets{first: strings.TrimSpace(lines[0])}
	if len(lines) == 2 {
		secrets.second = strings.TrimSpace(lines[1])
	}
	return secrets, nil
}

// openSecrets calls use with the secrets. If they are in a file, it returns a watcher
// that, once started, calls use again with each good version.
func (o *clusterSecretOptions) openSecrets(use func(clusterSecrets) error) (*reload.Watcher, error) {
	if o.ClusterSecretFile == "" {
		secrets, _ := o.readSecrets() // only a file can be bad
		return nil, use(secrets)
	}
	return reload.Open(reload.Source[clusterSecrets]{
		Kind:  "cluster_secret",
		Paths: reload.Files(o.ClusterSecretFile),
		Read:  func([]string) (clusterSecrets, error) { return o.readSecrets() },
		Apply: func(secrets clusterSecrets, logger *slog.Logger) {
			if err := use(secrets); err != nil {
				logger.Error("cannot use the cluster's new secret; the old one stays in force", "error", err)
				return
			}
			logger.Info("reloaded the cluster's secret", "file", o.ClusterSecretFile, "secrets", secrets.count())
		},
	})
}

func (s clusterSecrets) count() int {
	if s.second == "" {
		return 1
	}
	return 2
}

func (s clusterSecrets) warnIfShort(logger *slog.Logger) {
	if len(s.first) < shortSecret || s.second != "" && len(s.second) < shortSecret {
		logger.Warn("the cluster's secret is short, and whoever can reach --cluster-addr can guess at it: make one with openssl rand -hex 16")
	}
}
