package main

import (
	"github.com/settle-k8s/settle/bench/internal/report"
)

// A table is a part of the report.
type table struct {
	title string
	rows  []row
}

// A row shows one metric, named "scenario/name". With over, it shows how many times that other
// metric it is, in each run.
type row struct {
	title        string
	metric, over string
	peers        string // if set, the metric that the other contenders' samples come from
	unit         report.Unit
	target       report.Target
}

func tables(p plan) []table {
	if p.Growth {
		return []table{{"CPU at ten times the size", growthRows(p)}}
	}
	if p.Ctrlcache {
		return []table{{"controller-runtime on either cache", ctrlcacheRows(p)}}
	}
	if p.Reach {
		return reachTables(p)
	}
	const bytes, seconds, count, percent, factor = report.Bytes, report.Seconds, report.Count, report.Percent, report.Factor
	var (
		less, atMost, noMore = report.TimesLess, report.AtMostTimes, report.NoMore()
		flat, linear         = report.AtMost(1.5, "flat (1.5×)"), report.AtMost(1.5*largeFactor, "linear (15×)")
		slight               = report.AtMost(1.05, "at most 1.05×")

		objects, seeded = report.Thousands(p.Objects), report.Thousands(p.seeded())
		relisted, large = report.Thousands(relistFactor * p.Objects), report.Thousands(largeFactor * p.Objects)
		databases       = report.Thousands(p.databases()) + " Databases"
	)
	return []table{
		{"Targets", []row{
			{title: "Live heap per Pod", metric: "pods/heap", unit: bytes, target: less(20)},
			{title: "Live heap per custom resource", metric: "applications/heap", unit: bytes, target: less(8)},
			{title: "Live heap per incompressible ConfigMap", metric: "configmaps/heap", unit: bytes, target: noMore},
			{title: "Peak resident memory, sync and relist of " + relisted + " Pods", metric: "relist/peak", unit: bytes, target: less(5)},
			{title: "CPU to sync " + objects + " Pods", metric: "pods/sync", unit: seconds, target: less(2)},
			{title: "CPU per watch event, in a burst", metric: "burst/event", unit: seconds, target: less(2)},
			{title: "CPU per watch event, one at a time", metric: "pods/event", unit: seconds, target: less(2)},
			{title: "`Get` of a Pod, hot", metric: "pods/get hot", unit: seconds, target: noMore},
			{title: "`Get` of a custom resource, hot", metric: "applications/get hot", unit: seconds, target: noMore},
			{title: "`Get` of a Pod, cold", metric: "pods/get cold", unit: seconds, target: atMost(1.2)},
			{title: "`Get` of a custom resource, cold", metric: "applications/get cold", unit: seconds, target: atMost(1.2)},
			{title: "`List` of 10 Pods among " + objects + ", by label", metric: "pods/list by label", unit: seconds, target: less(10)},
			{title: "`List` of 10 Pods among " + objects + ", by owner", metric: "pods/list by owner", unit: seconds, target: less(10)},
			{title: "`List` of all Pods: CPU", metric: "pods/list all", unit: seconds, target: atMost(1.2)},
			{title: "`List` of all Pods: time", metric: "pods/list all time", unit: seconds, target: atMost(1.2)},
			{title: "`List` of all custom resources: CPU", metric: "applications/list all", unit: seconds, target: atMost(1.2)},
			{title: "`List` of all custom resources: time", metric: "applications/list all time", unit: seconds, target: atMost(1.2)},
			{title: databases + ": time from creation to Ready", metric: "databases/time", unit: seconds, target: noMore},
			{title: databases + ": the operator's CPU", metric: "databases/cpu", unit: seconds, target: less(1.25)},
			{title: "CPU of a pass that finds nothing to do", metric: "databases/idle", unit: seconds, target: less(2)},
			{title: databases + ": requests", metric: "databases/requests", unit: count, target: noMore},
			{title: databases + ": conflict errors", metric: "databases/conflicts", unit: count, target: report.AtMost(0, "none")},
			{title: "Change to start of pass behind " + seeded + " keys, 99th percentile", metric: "backlog/p99", unit: seconds, target: noMore},
		}},
		changeTable(p),
		{"Other comparisons", []row{
			{title: "CPU to sync " + objects + " custom resources", metric: "applications/sync", unit: seconds},
			{title: "CPU to sync " + objects + " ConfigMaps", metric: "configmaps/sync", unit: seconds},
			{title: "`List` of 10 Pods by label, within their namespace", metric: "pods/list by label in namespace", unit: seconds},
			{title: databases + ": requests that are Events", metric: "databases/events", unit: count},
			{title: "Change to start of pass behind " + seeded + " keys, median", metric: "backlog/median", unit: seconds},
			{title: "Event to readable, 99th percentile, with no reader", metric: "burst/lag", unit: seconds},
			{title: "The same while a reader lists all Pods without pause", metric: "burst/lag with reader", unit: seconds},
			{title: "Slowest `Get` during a relist of " + relisted + " Pods", metric: "relist/slowest get", unit: seconds},
		}},
		{"From " + objects + " to " + large + " Pods", []row{
			{title: "Live heap per Pod at " + large, metric: "large/heap", unit: bytes},
			{title: "Growth of live heap per Pod", metric: "large/heap", over: "burst/heap", unit: factor, target: flat},
			{title: "CPU to sync " + large, metric: "large/sync", unit: seconds},
			{title: "Growth of CPU to sync", metric: "large/sync", over: "burst/sync", unit: factor, target: linear},
			{title: "Growth of `List` of 10 by label", metric: "large/list by label", over: "burst/list by label", unit: factor, target: flat},
			{title: "Growth of `List` of 10 by owner", metric: "large/list by owner", over: "burst/list by owner", unit: factor, target: flat},
		}},
		{"Parts of settle", []row{
			{title: "Hot set: size", metric: "parts/hot bytes", unit: bytes},
			{title: "Hot set: Pods that fit", metric: "parts/hot objects", unit: count},
			{title: "Hit rate of the hot reads", metric: "parts/hits hot", unit: percent},
			{title: "Hit rate of the cold reads", metric: "parts/hits cold", unit: percent},
			{title: "Hit rate of skewed reads (Zipf, s = 1.1)", metric: "parts/hits skewed", unit: percent},
			{title: "Dependency tracking: heap per key", metric: "parts/tracking heap", unit: bytes},
			{title: "Dependency tracking: CPU per pass", metric: "parts/tracking cpu", unit: seconds},
			{title: "CPU to receive " + objects + " Pods and keep nothing", metric: "parts/sync floor", unit: seconds},
			{title: "CPU to receive one event at a time and keep nothing", metric: "parts/event floor", unit: seconds},
			{title: "Time to make a StatefulSet by apply, against a create", metric: "apply/apply", over: "apply/create", unit: factor},
		}},
		{"The record of passes", []row{
			{title: "Time for a pass that writes, with the record against without", metric: "explain/writing with", over: "explain/writing without", unit: factor, target: slight},
			{title: "CPU for a pass that finds nothing to do, likewise", metric: "explain/idle with", over: "explain/idle without", unit: factor, target: slight},
		}},
	}
}

func reachTables(p plan) []table {
	const bytes, seconds, count, factor = report.Bytes, report.Seconds, report.Count, report.Factor
	less := report.TimesLess
	return []table{
		{report.Thousands(p.clusters()) + " other clusters, with three watched kinds each", []row{
			{title: "Live heap per cluster of " + report.Thousands(p.podsPerCluster()) + " Pods", metric: "fleet/heap", unit: bytes, target: less(5)},
			{title: "Live heap per cluster with no Pods", metric: "empty fleet/heap", unit: bytes, target: less(5)},
			{title: "Goroutines per cluster", metric: "fleet/goroutines", unit: count, target: less(2)},
			{title: "Time until the owners of three in four are Ready", metric: "hanging/alone", unit: seconds},
			{title: "Growth of that time while the other clusters hang", metric: "hanging/beside", over: "hanging/alone", unit: factor, target: report.AtMost(1.2, "at most 1.2×")},
		}},
		{"Sharding", []row{
			{title: "Passes a second, one replica", metric: "shards/rate of 1", unit: count},
			{title: "Four replicas against one", metric: "shards/rate of 4", over: "shards/rate of 1", unit: factor, target: report.AtLeast(3.4, "at least 3.4×")},
		}},
		{report.Thousands(p.releases()) + " settled Helm releases", []row{
			{title: "Requests in " + p.rest().String() + ", beyond the watches", metric: "releases/requests", unit: count, target: report.AtMost(0, "none")},
			{title: "Checks of the server's version in that time, as watches are renewed", metric: "releases/checks", unit: count},
			{title: "Live heap per release", metric: "releases/heap", unit: bytes},
		}},
	}
}
