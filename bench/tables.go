//go:build linux

package main

import "context"

// A table is one section of the report.
type table struct {
	// name is for --only, which sees a row as "table/row".
	name string
	// measure asks bench.selected about each row, and prints through bench.report.
	measure func(*bench, context.Context) error
}

// tables are in the order of docs/benchmarks.md. To add one, write its measure in a
// file of its own, and list it here. A table of throughput needs only a comparisonTable.
var tables = []table{
	{"decisions", (*bench).decisions},
	{"traffic", realTraffic.measure},
	{"scripts", unchangedScripts.measure},
	{"libraries", libraryScripts.measure},
	{"groups", groupsAndDisks.measure},
	{"cluster", clusterThroughput.measure},
	{"features", featureCosts.measure},
	{"users", userCosts.measure},
	{"gateway", gateway.measure},
	{"http", overHTTP.measure},
	{"rules", largeRuleFiles.measure},
	{"commands", otherCommands.measure},
	{"shapes", otherShapes.measure},
	{"envoy", (*bench).envoy},
	{"memory", (*bench).memory},
	{"idle", (*bench).idle},
	{"long-log", (*bench).longLog},
	{"large-keys", (*bench).largeKeys},
	{"waiting", (*bench).waiting},
	{"stalls", (*bench).stalls},
	{"long-commands", (*bench).longCommands},
	{"loading", (*bench).loading},
	{"transfer", (*bench).transfer},
	{"latency", (*bench).latency},
	{"cluster-load", (*bench).clusterLoad},
	{"cluster-doors", (*bench).clusterDoors},
	{"failover", (*bench).failover},
	{"written", (*bench).bytesWritten},
	{"go-client", (*bench).goClient},
	{"middleware", (*bench).middleware},
}
