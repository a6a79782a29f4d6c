package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"rlserver/rules"
)

// Every node enforces one node's rules file, so that a key gets the same rule whichever
// node leads its shard. That node, the source, is the leader of the first shard; or if
// the leader has no file, the node with the lowest address that has one. Reports carry
// only a digest of each file, and a node fetches the text when it lacks that version.

// rulesCall returns the last good version of the node's own file.
var rulesCall = declareCall("rules", func(n *Node, _ context.Context, _ struct{}) (rules.Version, error) {
	return n.rules.Own(), nil
})

// ShareRules gives the node its rules file, or nil for none, and must come before Start.
// It returns the File that has the cluster's rules in force.
func (n *Node) ShareRules(file *rules.File) *rules.File {
	n.rules = cmp.Or(file, n.rules)
	return n.rules
}

// A rulesFile is what a node that is up says of its file. Its digest is empty if it has none.
type rulesFile struct{ node, addr, digest string }

// rulesFiles returns those of this node and its peers, by address.
func (n *Node) rulesFiles() []rulesFile {
	self := n.self.Load()
	files := []rulesFile{{self.ID, self.Addr, n.rules.Own().Digest}}
	for _, report := range n.peers.reports(self.Cluster) {
		files = append(files, rulesFile{report.ID, report.Addr, report.RulesDigest})
	}
	slices.SortFunc(files, func(a, b rulesFile) int { return strings.Compare(a.addr, b.addr) })
	return slices.Compact(files)
}

// rulesSource returns the file that should be in force. While that is not known,
// the rules stay as they are.
func (n *Node) rulesSource(files []rulesFile) (source rulesFile, known bool) {
	shards := n.Shards()
	if shards == nil {
		return source, false
	}
	leader, _ := shards[0].Leader()
	i := slices.IndexFunc(files, func(f rulesFile) bool { return f.node == leader.Node })
	if i >= 0 && files[i].digest == "" {
		i = slices.IndexFunc(files, func(f rulesFile) bool { return f.digest != "" })
	}
	if i < 0 {
		return source, false
	}
	return files[i], true
}

// A rulesFollower keeps the source's rules in force on a node.
type rulesFollower struct {
	*Node
	unreadable string   // the digest of a version that this build cannot parse
	failure    string   // the last error that was logged
	differing  []string // the nodes that were last logged as having another file
}

// followRules runs until the node is closed. The node's loop wakes it.
func (n *Node) followRules() {
	f := rulesFollower{Node: n}
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.rulesDue:
			f.reconcile()
		}
	}
}

func (f *rulesFollower) reconcile() {
	files := f.rulesFiles()
	source, known := f.rulesSource(files)
	if !known || source.digest == f.unreadable {
		return
	}
	if err := f.enforce(source); err == nil {
		f.failure = ""
	} else if f.failure != err.Error() && f.ctx.Err() == nil {
		f.failure = err.Error()
		f.config.Logger.Error("cannot take the cluster's rules; the old ones stay in force on this node", "from", source.addr, "error", err)
	}

	var differing []string
	for _, file := range files {
		if file.digest != source.digest {
			differing = append(differing, file.addr)
		}
	}
	switch {
	case slices.Equal(differing, f.differing):
	case differing == nil:
		f.config.Logger.Info("the nodes that are up have the same rules file")
	default:
		f.config.Logger.Warn("the nodes' rules files differ; one is in force on all", "in_force", source.addr, "different", strings.Join(differing, " "))
	}
	f.differing = differing
}

func (f *rulesFollower) enforce(source rulesFile) (err error) {
	if source.node == f.self.Load().ID {
		return f.rules.Lead(f.config.Logger)
	}
	version := f.rules.Rules().Version()
	if version.Digest != source.digest {
		version = f.rules.Own()
	}
	if version.Digest != source.digest {
		if version, err = rulesCall.do(f.ctx, f.wire, source.addr, callTimeout, struct{}{}); err != nil {
			return fmt.Errorf("fetching them: %w", err)
		}
	}
	if err = f.rules.Follow(version, source.addr, f.config.Logger); err != nil {
		f.unreadable = version.Digest
	}
	return err
}
