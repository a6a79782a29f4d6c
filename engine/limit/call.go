package limit

import (
	"errors"
	"fmt"
	"slices"

	"rlserver/internal/ascii"
)

// MaxCosts is the most units that one call may name.
const MaxCosts = 16

// A UnitCost is what a call spends of one unit.
type UnitCost struct {
	// Unit is in lower case, and not empty.
	Unit string
	Cost int64
}

// A Call has the options of a call whose limits come from rules. Parsing into the
// same Call again allocates nothing but the ID.
type Call struct {
	// Request has no limit. Its Cost is for limits with no unit, and is 1 if none is given.
	Request
	// HasCost says whether a cost with no unit was given.
	HasCost bool
	// Costs has each unit that was given, once. The next parse overwrites it.
	Costs []UnitCost
	// Verbose asks for each limit's decision as well as the verdict.
	Verbose bool
	// Headers asks for the reply as an HTTP response. Parsing it also sets Verbose.
	Headers bool

	known []string // the names of the units that were parsed lately
}

// ParseCheck sets c from the options of RL.CHECK: any number of "COST [unit] n",
// and ID, TTL, DELAY, PEEK, FORCE, and VERBOSE or HEADERS.
func (c *Call) ParseCheck(words [][]byte) error {
	return c.parse(words, callOptions|optVerbose|optHeaders)
}

// ParseFinish sets c from the options of RL.FINISH: ID, and any number of "COST [unit] n".
func (c *Call) ParseFinish(words [][]byte) error {
	if err := c.parse(words, optCost|optID); err != nil {
		return err
	}
	if c.ID == "" {
		return errors.New("the ID of the call to finish is required")
	}
	return nil
}

func (c *Call) parse(words [][]byte, allowed option) error {
	c.Request, c.Costs, c.HasCost, c.Verbose, c.Headers = Request{Cost: 1}, c.Costs[:0], false, false, false
	if len(words) == 0 {
		return nil
	}
	given, err := c.parseOptions(words, allowed, c)
	c.HasCost, c.Verbose, c.Headers = given&optCost != 0, given&(optVerbose|optHeaders) != 0, given&optHeaders != 0
	if clash := given & (optVerbose | optDelay); c.Headers && clash != 0 {
		return fmt.Errorf("HEADERS cannot go with %s: its reply has no place for that", clash)
	}
	return err
}

func (c *Call) addCost(name, amount []byte) error {
	unit, err := c.unitNamed(name)
	if err != nil {
		return invalid("unit", name, err)
	}
	cost, err := parseAmount(amount)
	switch {
	case err != nil:
		return invalid("cost", amount, err)
	case slices.ContainsFunc(c.Costs, func(other UnitCost) bool { return other.Unit == unit }):
		return fmt.Errorf("the cost in %s is given twice", ascii.Quote(name))
	case len(c.Costs) == MaxCosts:
		return fmt.Errorf("a call has costs in at most %d units", MaxCosts)
	}
	c.Costs = append(c.Costs, UnitCost{unit, cost})
	return nil
}

// unitNamed is ParseUnit, without a new string for a name that it has seen lately.
func (c *Call) unitNamed(name []byte) (string, error) {
	for _, unit := range c.known {
		if ascii.Is(name, unit) {
			return unit, nil
		}
	}
	unit, err := ParseUnit(name)
	if err != nil {
		return "", err
	}
	if len(c.known) == 2*MaxCosts {
		c.known = c.known[:0]
	}
	c.known = append(c.known, unit)
	return unit, nil
}
