package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"rlserver/cluster"
	"rlserver/engine"
	"rlserver/internal/reload"
)

type clusterOptions struct {
	ClusterAddr     string   `group:"Cluster" placeholder:"HOST:PORT" help:"Be a node of a cluster, which its peers reach at this address. Needs --dir, --cluster-peers and --cluster-secret."`
	ClusterBind     string   `group:"Cluster" placeholder:"ADDRESS" help:"Listen for peers on this IP address, if the host of --cluster-addr is not one of this machine's or may not resolve yet."`
	ClusterPeers    []string `group:"Cluster" placeholder:"HOST:PORT" help:"The nodes' cluster addresses, separated by commas, with or without this one's."`
	ClusterShards   int      `group:"Cluster" placeholder:"1" help:"Raft groups to split the keys over, up to 64. Fixed when the cluster is founded."`
	ClusterAnnounce string   `group:"Cluster" placeholder:"HOST:PORT" help:"Where cluster clients are told to find this node (default: its own address and port)."`

	ClusterAnnounceTLSPort uint16 `group:"Cluster" name:"cluster-announce-tls-port" placeholder:"PORT" help:"The port that cluster clients on TLS are told, behind a port mapping (default: --tls-port)."`

	clusterSecretOptions `group:"Cluster"`
}

func (o *options) validateCluster() error {
	if o.ClusterAddr = tidy([]byte(o.ClusterAddr)); o.ClusterAddr == "" {
		if len(o.ClusterPeers) > 0 || o.ClusterBind != "" || o.ClusterShards != 0 || o.ClusterAnnounce != "" || o.ClusterAnnounceTLSPort != 0 {
			return errors.New("cluster flags or RLSERVER_CLUSTER_ variables are set, but not --cluster-addr: give this node's own, such as 10.0.0.1:7379")
		}
		return nil
	}
	var err error
	o.ClusterPeers, err = peerAddresses(o.ClusterPeers)
	switch {
	case o.Dir == "":
		return errors.New("a node of a cluster needs --dir")
	case o.Sync != nil && *o.Sync != 0:
		return errors.New("a cluster syncs every change before it replies: leave out --sync")
	case o.ClusterAnnounceTLSPort != 0 && o.TLSPort == 0:
		return errors.New("--cluster-announce-tls-port needs --tls-port")
	case o.ClusterShards < 0 || o.ClusterShards > cluster.MaxShards:
		return fmt.Errorf("--cluster-shards must be from 1 to %d", cluster.MaxShards)
	case err == nil && !slices.ContainsFunc(o.ClusterPeers, func(addr string) bool { return addr != o.ClusterAddr }):
		return errors.New("a node of a cluster needs --cluster-peers: the cluster addresses of the other nodes")
	}
	err = cmp.Or(o.validateSecret(), checkPeerAddress("--cluster-addr", o.ClusterAddr), err)
	if err == nil && strings.TrimSpace(o.ClusterAnnounce) != "" {
		err = checkPeerAddress("--cluster-announce", o.announced())
	}
	return err
}

// peerAddresses tidies a list whose items may be separated by spaces too.
func peerAddresses(list []string) ([]string, error) {
	addrs := strings.Fields(strings.ToLower(strings.Join(list, " ")))
	for _, addr := range addrs {
		if err := checkPeerAddress("--cluster-peers", addr); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

func checkPeerAddress(flag, addr string) error {
	host, port, _ := net.SplitHostPort(addr) // with a fault, both are empty
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !dialable(host) {
		return fmt.Errorf("%s needs a host and port that other machines can dial, such as 10.0.0.1:7379, not %q", flag, addr)
	}
	return nil
}

func dialable(host string) bool {
	return host != "" && !strings.Contains(host, " ") && !net.ParseIP(host).IsUnspecified()
}

// announced returns the address at which clients reach this node, without TLS if they can.
func (o *options) announced() string {
	given := strings.TrimSpace(o.ClusterAnnounce)
	if _, _, err := net.SplitHostPort(given); err == nil {
		return given
	}
	host := strings.Trim(cmp.Or(append([]string{given}, o.hosts()...)...), "[]")
	if given == "" && !dialable(host) {
		host, _, _ = net.SplitHostPort(o.ClusterAddr)
	}
	return net.JoinHostPort(host, strconv.Itoa(int(cmp.Or(o.Port, o.TLSPort))))
}

// announcedTLS returns the address at which clients reach this node with TLS, or "" if they cannot.
func (o *options) announcedTLS() string {
	if o.TLSPort == 0 {
		return ""
	}
	host, port, _ := net.SplitHostPort(o.announced()) // validateCluster has checked it
	switch {
	case o.ClusterAnnounceTLSPort != 0:
		port = strconv.Itoa(int(o.ClusterAnnounceTLSPort))
	case port == strconv.Itoa(int(o.Port)): // any other was given for a port mapping, whose TLS side is not known
		port = strconv.Itoa(int(o.TLSPort))
	}
	return net.JoinHostPort(host, port)
}

// listenForPeers listens at --cluster-addr, or at its port on --cluster-bind.
func listenForPeers(opts *options) (net.Listener, error) {
	host, port, _ := net.SplitHostPort(opts.ClusterAddr) // validateCluster has checked it
	host = cmp.Or(strings.Trim(opts.ClusterBind, " []"), host)
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	switch {
	case err == nil:
		return l, nil
	case errors.Is(err, syscall.EADDRINUSE), errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("%w: --cluster-addr needs a free port of its own, of 1024 or more", err)
	case opts.ClusterBind != "":
		return nil, fmt.Errorf("%w: --cluster-bind takes an address of this machine, with no port", err)
	}
	return nil, fmt.Errorf("%w: --cluster-addr must be on an address of this machine, unless --cluster-bind gives one to listen on", err)
}

func openNode(opts *options, memory *engine.Memory, files *reload.Group, logger *slog.Logger) (*cluster.Node, error) {
	var node *cluster.Node
	config := cluster.Config{
		Dir: opts.Dir, Addr: opts.ClusterAddr, Peers: opts.ClusterPeers,
		Shards: opts.ClusterShards, Announce: opts.announced(), AnnounceTLS: opts.announcedTLS(),
		Engine: engine.Options{Memory: memory, Logger: logger}, Logger: logger,
	}
	watcher, err := opts.openSecrets(func(secrets clusterSecrets) error {
		secrets.warnIfShort(logger)
		if node != nil {
			return node.SetSecrets(secrets.first, secrets.second)
		}
		config.Secret, config.SecondSecret = secrets.first, secrets.second
		return nil
	})
	if err != nil {
		return nil, err
	}
	if config.Listener, err = listenForPeers(opts); err != nil {
		return nil, err
	}
	logger.Info("listening for peers", "address", config.Listener.Addr(), "peers", opts.ClusterPeers)
	if node, err = cluster.Open(config); err == nil && watcher != nil {
		files.Watch(watcher)
	}
	return node, err
}
