package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/service"
)

// renewWithin is how long before a certificate expires the page warns of it.
const renewWithin = 7 * 24 * time.Hour

// A problem is a banner: something that an operator should act on.
type problem struct {
	// Impairs is set if calls are not being limited as they should be.
	Impairs bool   `json:"impairs"`
	Title   string `json:"title"`
	// Advice says what it means and what to do, and Cause is the server's own error.
	Advice string `json:"advice,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Nodes are the addresses of those that have the problem, in a cluster.
	Nodes []string `json:"nodes,omitempty"`
}

// problemsOf returns the worst first. Nodes that have the same problem share a banner.
func problemsOf(o *service.Overview, user *acl.User) []problem {
	leaderless := leaderlessShards(o.Local.Cluster)
	all := leaderless
	for addr, node := range answers(o) {
		found := slices.Concat(impairments(node), fileProblems(node, user), warnings(node, o.At))
		if node.NotReady != "" && leaderless == nil { // which would be the cause
			found = slices.Insert(found, 0, notReady(node, o.Local.Cluster != nil))
		}
		for _, p := range found {
			at := slices.IndexFunc(all, func(other problem) bool { return other.Title == p.Title && other.Cause == p.Cause })
			if at < 0 {
				at, all = len(all), append(all, p)
			}
			if addr != "" {
				all[at].Nodes = append(all[at].Nodes, visible(addr))
			}
		}
	}
	all = append(all, membershipProblems(o)...)
	slices.SortStableFunc(all, func(a, b problem) int { return cmp.Compare(a.rank(), b.rank()) })
	return all
}

func (p problem) rank() int {
	if p.Impairs {
		return 0
	}
	return 1
}

func leaderlessShards(view *slotmap.View) []problem {
	if view == nil {
		return nil
	}
	var numbers []string
	for i := range view.Shards {
		if !view.Shards[i].Led() {
			numbers = append(numbers, strconv.Itoa(i))
		}
	}
	if numbers == nil {
		return nil
	}
	title := "Shard " + numbers[0] + " has no leader that this node can reach."
	if len(numbers) > 1 {
		title = "Shards " + strings.Join(numbers, ", ") + " have no leader that this node can reach."
	}
	return []problem{{
		Impairs: true, Title: title,
		Advice: "Calls on those keys wait, and then fail with CLUSTERDOWN. A shard needs two of its three nodes to elect a leader.",
	}}
}

func notReady(node *service.NodeStatus, inCluster bool) problem {
	if inCluster {
		return problem{Title: "A node is not ready.", Advice: "Its clients should use another for now.", Cause: visible(node.NotReady)}
	}
	return problem{Impairs: true, Title: "Commands on keys are failing.", Cause: visible(node.NotReady)}
}

func impairments(node *service.NodeStatus) (found []problem) {
	add := func(present bool, title, advice, cause string) {
		if present {
			found = append(found, problem{Impairs: true, Title: title, Advice: advice, Cause: cause})
		}
	}
	add(node.Memory.Full, "Memory is full.",
		"Calls on new keys get OOM, so a client that fails open is not limiting them. Raise --maxmemory, or delete keys.", "")
	add(node.Clients.Full, "New clients are being turned away.",
		clientsAdvice(&node.Clients), "")
	add(node.DiskErr != "", "Changes are not reaching the disk.",
		"Check the disk and its free space.", visible(node.DiskErr))
	add(node.UnknownCommands != nil, "A client sends commands that rlserver does not have.",
		"If its limiter fails open, it is not limiting. Seen in the last minute:", strings.Join(node.UnknownCommands, ", "))
	add(node.CrossSlot, "A client's calls are failing with CROSSSLOT.",
		"If its limiter fails open, it is not limiting. Give the keys of one call the same {hash tag}. Seen in the last minute.", "")
	return found
}

func clientsAdvice(clients *service.ClientsStatus) string {
	if clients.Open >= clients.Max {
		return "--maxclients is reached. Raise it, or find the client that does not close its connections."
	}
	return "Some were just now, for --maxclients or for lack of memory. The log says which."
}

// fileNames has the kinds of file that prose spells differently.
var fileNames = map[string]string{"acl": "ACL", "tls": "TLS", "envoy": "Envoy", "cluster_secret": "cluster secret"}

// fileProblems gives an error only to a user who may know all that is in the file, since it quotes from it.
func fileProblems(node *service.NodeStatus, user *acl.User) (found []problem) {
	for _, kind := range slices.Sorted(maps.Keys(node.FileErrs)) {
		p := problem{
			Impairs: true, Title: fmt.Sprintf("The %s file did not reload.", cmp.Or(fileNames[kind], kind)),
			Advice: "Its last good version stays in force, and a restart would fail. It reloads once it is put right.",
		}
		if user.Unrestricted() || kind == service.RulesFile && user.SeesAllKeys() && user.MayListRules() {
			p.Cause = visibleLines(node.FileErrs[kind])
		} else {
			p.Advice += " The log has the error."
		}
		found = append(found, p)
	}
	return found
}

// visibleLines is visible for an error that may join several.
func visibleLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = visible(line)
	}
	return strings.Join(lines, "\n")
}

func warnings(node *service.NodeStatus, now time.Time) (found []problem) {
	if node.BackupErr != "" {
		found = append(found, problem{Title: "The last backup failed.", Cause: visible(node.BackupErr)})
	}
	if ahead := node.ClockDoubt; ahead != 0 {
		side := "ahead of"
		if ahead < 0 {
			side = "behind"
		}
		found = append(found, problem{
			Title:  "The clock is in doubt.",
			Advice: fmt.Sprintf("A leader or single server believes it once it has stayed so for %.0f minutes.", engine.DoubtFor.Minutes()),
			Cause:  fmt.Sprintf("the machine's clock is %v %s the date that the server goes by", ahead.Abs().Round(time.Second), side),
		})
	}
	if expiry := node.CertificateExpiry; !expiry.IsZero() && expiry.Sub(now) < renewWithin {
		p := problem{Title: "The TLS certificate expires soon.", Advice: "Replace its file. That needs no restart.", Cause: "valid until " + expiry.UTC().Format(time.RFC3339)}
		if expiry.Before(now) {
			p.Impairs, p.Title = true, "The TLS certificate has expired."
		}
		found = append(found, p)
	}
	return found
}

func membershipProblems(o *service.Overview) (found []problem) {
	if o.Local.Cluster == nil {
		return nil
	}
	var down []string
	for _, node := range o.Nodes {
		if !node.Up && !node.Removed {
			down = append(down, visible(node.Addr))
		}
	}
	if down != nil {
		found = append(found, problem{
			Title: "The cluster is short of a node.", Advice: "A shard stops if it loses two of its three nodes.",
			Cause: "this node cannot reach " + strings.Join(down, " or "),
		})
	}
	if different := o.Local.Cluster.WithOtherRules(); different != nil {
		found = append(found, problem{
			Title: "The nodes' rules files differ.", Advice: "The rules may change at the next election. Give every node the same file.",
			Cause: "the file in force is not that of " + strings.Join(different, " or "),
		})
	}
	return found
}
