package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"rlserver/engine"
	"rlserver/engine/collection"
	"rlserver/internal/ascii"
)

// A unionSource is a sorted set, or a set whose members all have the score 1.
type unionSource struct {
	key     engine.Key
	members int
	weight  float64
}

type unionOptions struct {
	aggregate  func(a, b float64) float64
	counts     bool // every score is taken as 1
	withScores bool
}

func zunion(c *Context, args [][]byte) error {
	switch numKeys, err := parseInt(args[1]); {
	case err != nil:
		return err
	case numKeys < 1:
		return fmt.Errorf("at least 1 input key is needed for '%s' command", c.cmd)
	case len(c.keys) == 0: // there are fewer words than that
		return errSyntax
	}
	sources := make([]unionSource, len(c.keys))
	for i, key := range c.keys {
		sources[i] = unionSource{key: key, weight: 1}
		if err := eachScore(c.tx, key, func(collection.Entry) { sources[i].members++ }); err != nil {
			return err
		}
	}
	options, err := parseUnionOptions(args[2+len(sources):], sources)
	if err != nil {
		return err
	}
	entries, err := options.union(c.tx, sources)
	if err != nil {
		return err
	}
	layout := entryLayout{scores: options.withScores, paired: options.withScores && c.out.RESP3()}
	layout.begin(c, len(entries))
	for _, e := range entries {
		layout.writeEntry(c, e)
	}
	return nil
}

// parseUnionOptions also sets the weights of the sources.
func parseUnionOptions(words [][]byte, sources []unionSource) (o unionOptions, err error) {
	o.aggregate = addScores
	for ; len(words) > 0; words = words[1:] {
		switch {
		case ascii.Is(words[0], "WITHSCORES"):
			o.withScores = true
		case ascii.Is(words[0], "WEIGHTS") && len(words) > len(sources):
			for i := range sources {
				words = words[1:]
				if sources[i].weight, err = parseFloat(words[0]); err != nil {
					return o, errors.New("weight value is not a float")
				}
			}
		case ascii.Is(words[0], "AGGREGATE") && len(words) > 1:
			words = words[1:]
			name := string(ascii.AppendLower(nil, words[0]))
			if o.aggregate, o.counts = aggregates[name], name == "count"; o.aggregate == nil {
				return o, errSyntax
			}
		default:
			return o, errSyntax
		}
	}
	return o, nil
}

var aggregates = map[string]func(a, b float64) float64{"sum": addScores, "count": addScores, "min": math.Min, "max": math.Max}

func addScores(a, b float64) float64 { return zeroIfNaN(a + b) }

func zeroIfNaN(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// union returns the members of all the sources, in the order of their combined scores.
func (o unionOptions) union(tx *engine.Tx, sources []unionSource) ([]collection.Entry, error) {
	// Redis adds the smallest sets first, and the order decides how a sum is rounded.
	slices.SortStableFunc(sources, func(a, b unionSource) int { return cmp.Compare(a.members, b.members) })
	scores := make(map[string]float64)
	for _, source := range sources {
		err := eachScore(tx, source.key, func(e collection.Entry) {
			score := source.weight
			if !o.counts {
				score = zeroIfNaN(score * e.Score)
			}
			if earlier, ok := scores[string(e.Member)]; ok {
				score = o.aggregate(earlier, score)
			}
			scores[string(e.Member)] = score
		})
		if err != nil {
			return nil, err
		}
	}
	entries := make([]collection.Entry, 0, len(scores))
	for member, score := range scores {
		entries = append(entries, collection.Entry{Score: score, Member: []byte(member)})
	}
	slices.SortFunc(entries, func(a, b collection.Entry) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), slices.Compare(a.Member, b.Member))
	})
	return entries, nil
}

// eachScore visits the members of a sorted set, or those of a set with the score 1.
func eachScore(tx *engine.Tx, key engine.Key, visit func(collection.Entry)) error {
	if tx.Type(key) == engine.Set {
		return tx.UnorderedSet(key, func(s collection.Set) error {
			s.Each(func(member []byte) { visit(collection.Entry{Score: 1, Member: member}) })
			return nil
		})
	}
	return tx.SortedSet(key, func(z collection.SortedSet) error {
		z.Range(0, z.Len(), visit)
		return nil
	})
}
