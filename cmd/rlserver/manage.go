package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"rlserver/cluster"
	"rlserver/cluster/slotmap"
)

const manageDescription = `Look at a running cluster, or change its nodes.

A node joins by being started with an empty --dir, the cluster's secret, and
some of its nodes as --cluster-peers. Shards then move by themselves, under load.

    export RLSERVER_CLUSTER_SECRET=... RLSERVER_CLUSTER_PEERS=10.0.0.1:7379,10.0.0.2:7379
    rlserver cluster status
    rlserver cluster replace 10.0.0.3:7379 10.0.0.4:7379`

type manageOptions struct {
	ClusterPeers []string      `required:"" placeholder:"HOST:PORT" help:"Cluster addresses of nodes to ask, separated by commas."`
	Timeout      time.Duration `default:"10m" help:"How long to wait for shards to move. They go on moving afterwards."`
	clusterSecretOptions

	Status struct{} `cmd:"" help:"Show the nodes, and who leads and holds each shard."`
	Add    struct {
		Address string `arg:"" help:"The --cluster-addr of a node that you have started."`
	} `cmd:"" help:"Wait until a new node has joined, and has its share of the shards."`
	Remove struct {
		Address string `arg:"" help:"The --cluster-addr of a node, which may be down."`
	} `cmd:"" help:"Move a node's shards to others, and take it out of the cluster."`
	Replace struct {
		Old string `arg:"" help:"The --cluster-addr of the node to remove."`
		New string `arg:"" help:"That of a node that you have started."`
	} `cmd:"" help:"Add one node, and then remove another."`
}

func manageCluster(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] == "help" {
		args = []string{"--help"}
	}
	var opts manageOptions
	parse(&opts, args, "rlserver cluster", manageDescription)
	peers, err := peerAddresses(opts.ClusterPeers)
	if err != nil {
		return err
	}
	if err := opts.validateSecret(); err != nil {
		return err
	}
	secrets, err := opts.readSecrets()
	if err != nil {
		return err
	}
	admin, err := cluster.NewAdmin(peers, secrets.first, secrets.second)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()

	added, removed := tidy([]byte(opts.Add.Address+opts.Replace.New)), tidy([]byte(opts.Remove.Address+opts.Replace.Old))
	for addr := range strings.FieldsSeq(added + " " + removed) {
		if err := checkPeerAddress("naming a node", addr); err != nil {
			return err
		}
	}
	var view slotmap.View
	if added == "" && removed == "" {
		if view, err = admin.View(ctx); err != nil {
			return err
		}
	}
	if added != "" {
		fmt.Printf("Waiting for a node at %s to join, and for shards to move.\n", added)
		view, err = admin.AwaitNode(ctx, added)
	}
	if err == nil && removed != "" && removed != added { // a new node at an old address has taken its place
		fmt.Printf("Removing %s, and waiting for its shards to move.\n", removed)
		if view, err = admin.Remove(ctx, removed); err == nil {
			fmt.Println("It holds nothing now. Stop it, and delete its directory.")
		}
	}
	// A dial can notice the deadline before ctx does.
	if deadline, _ := ctx.Deadline(); err != nil && (ctx.Err() != nil || !time.Now().Before(deadline)) {
		return errors.New(`gave up waiting. See "rlserver cluster status": a new node that is not listed has not joined, and its log says why; shards that are moving go on`)
	} else if err != nil {
		return err
	}
	if err := printView(os.Stdout, &view); err != nil || view.Problem == "" {
		return err
	}
	return errors.New(view.Problem)
}

func printView(out io.Writer, view *slotmap.View) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tFOR CLIENTS\tSTATE\tID")
	for _, n := range view.Nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", n.Addr, n.Announce, n.State(), n.ID)
	}
	fmt.Fprintln(table, "\nSHARD\tSLOTS\tLEADER\tFOLLOWERS")
	for i, shard := range view.Shards {
		leader, followers := "NONE", []string(nil)
		for _, c := range shard.Copies {
			switch {
			case c.Leader:
				leader = c.Addr
			case !c.Up:
				followers = append(followers, c.Addr+" (down)")
			case !c.Voter:
				followers = append(followers, c.Addr+" (copying)")
			default:
				followers = append(followers, fmt.Sprintf("%s (lag %d)", c.Addr, c.Lag))
			}
		}
		fmt.Fprintf(table, "%d\t%d-%d\t%s\t%s\n", i, shard.FirstSlot, shard.LastSlot, leader, strings.Join(followers, ", "))
	}
	return table.Flush()
}
