package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"rlserver/rules"
)

// cutKeys takes out of the command line the keys that follow "--check-rules FILE". They
// end at the next flag. After "--", all the rest are keys.
func cutKeys(args []string) (flags, keys []string) {
	const flag = "--check-rules"
	start := slices.IndexFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") }) + 1
	if start == 0 {
		return args, nil
	}
	if args[start-1] == flag {
		start = min(start+1, len(args))
	}
	end := start
	for end < len(args) && !strings.HasPrefix(args[end], "--") {
		end++
	}
	if end < len(args) && args[end] == "--" {
		return args[:start], slices.Concat(args[start:end], args[end+1:])
	}
	return slices.Concat(args[:start], args[end:]), args[start:end]
}

// checkRules says whether a file is good, and which rule each key gets. A key with
// none is an error, as it is to RL.CHECK.
func checkRules(w io.Writer, path string, keys []string) error {
	found, err := rules.Read(path)
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s is good. Rules in it: %d", path, len(found.All()))
	if plans := len(found.Plans()); plans > 0 {
		fmt.Fprintf(&out, ". Plans: %d", plans)
	}
	if routes := len(found.Routes()); routes > 0 {
		fmt.Fprintf(&out, ". Routes: %d", routes)
	}
	out.WriteString("\n")
	for _, warning := range found.Warnings() {
		fmt.Fprintf(&out, "warning: %s\n", warning)
	}
	unmatched := 0
	for _, key := range keys {
		rule := found.Match([]byte(key))
		if rule == nil {
			unmatched++
			fmt.Fprintf(&out, "%q matches no rule\n", key)
			continue
		}
		fmt.Fprintf(&out, "%q matches %q, on line %d: %s", key, rule.Pattern, rule.Line(), strings.Join(rule.Lines(), ", "))
		if rule.Plan != nil {
			fmt.Fprintf(&out, " (%s is %s)", rule.Plan.Name, strings.Join(rule.Plan.Lines(), ", "))
		}
		out.WriteString("\n")
	}
	if _, err := io.WriteString(w, out.String()); err != nil || unmatched == 0 {
		return err
	}
	return fmt.Errorf("no rule matches %d of the %d keys", unmatched, len(keys))
}
