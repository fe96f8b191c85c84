package capability

import (
	"sync"

	"sermo/events"
)

var table = sync.OnceValue(func() []*Capability {
	service := param{name: "service", about: "The name of a managed service.", kind: serviceName, required: true}
	limit := number("limit", "The most entries to return.", 1000, "50")
	contains := param{name: "name", about: "Only those whose name contains this.", kind: text}
	request := func(action events.Action, tier events.Tier, description string) *Capability {
		return &Capability{Name: "service_" + string(action), Description: description, Tier: tier, Action: action, params: []param{service}}
	}
	all := []*Capability{{
		Name: "system_metrics", Tier: events.TierRead,
		Description: "Read the host's load, memory, swap, pressure and uptime.",
		child:       systemMetrics,
	}, {
		Name: "disk_usage", Tier: events.TierRead,
		Description: "Read the space and inodes in use on each local file system, fullest first.",
		params:      []param{{name: "path", about: "Only the file system that holds this path.", kind: path}},
		aim:         aimAtPath, child: diskUsage,
	}, {
		Name: "process_list", Tier: events.TierRead,
		Description: "List processes with their program, user, memory and CPU time. Command lines are left out, since they may hold secrets.",
		params:      []param{contains, choice("sort", "What to put first: the most memory, the most CPU time or the lowest pid.", "memory", "cpu", "pid"), limit},
		run:         processListWithExes, child: processList,
	}, {
		Name: "service_status", Tier: events.TierRead,
		Description: "Read a managed service's state.",
		params:      []param{service},
		run:         serviceStatus,
	}, {
		Name: "service_logs", Tier: events.TierRead,
		Description: "Read the last lines that a managed service printed.",
		params:      []param{service, number("lines", "How many lines.", 1000, "100")},
		run:         serviceLogs,
	}, {
		Name: "package_list", Tier: events.TierRead,
		Description: "List the installed Debian packages and their versions.",
		params:      []param{contains, limit},
		child:       packageList,
	}, {
		Name: "network_connections", Tier: events.TierRead,
		Description: "List TCP and UDP sockets, listening ones first.",
		params: []param{
			choice("state", "Only sockets in this state.", "all", "listen", "established"),
			optional(number("port", "Only sockets with this port at either end.", 65535, "")), limit,
		},
		child: networkConnections,
	}, {
		Name: "network_interfaces", Tier: events.TierRead,
		Description: "List network interfaces with their addresses and counters.",
		run:         withNetlink, child: networkInterfaces,
	},
		request(events.Start, events.TierLow, "Start a managed service."),
		request(events.Stop, events.TierMedium, "Stop a managed service."),
		request(events.Restart, events.TierMedium, "Restart a managed service. There is no undo."),
		request(events.Reload, events.TierLow, "Make a managed service read its configuration again. There is no undo."),
		logs.capability("log_vacuum", "Delete old log files below a folder. There is no undo.",
			"Only files last written more than this many days ago."),
		caches.capability("cache_prune", "Delete unused files below a cache folder. There is no undo.",
			"Only files last read or written more than this many days ago."),
		{
			Name: "process_kill", Tier: events.TierHigh,
			Description: "Signal one process, identified by its pid, program and user, and wait for it to exit. There is no undo.",
			params: []param{
				number("pid", "The process id.", 1<<22, ""),
				{name: "exe", about: "The whole path of the program that it runs, as process_list shows it.", kind: path, required: true},
				{name: "user", about: "The name or uid of the user that it runs as.", kind: text, required: true},
				{name: "signal", about: "The signal to send.", kind: signalName, choices: []string{"TERM", "INT", "QUIT", "KILL"}, fallback: "TERM"},
				number("wait_seconds", "How long it has to exit before the call counts as failed.", 300, "10"),
			},
			aim: aimAtProcess, list: previewKill, run: withSignals, child: kill,
		}, {
			Name: "package_upgrade", Tier: events.TierHigh,
			Description: "Upgrade one installed Debian package, and what it needs, from apt's present lists. There is no undo.",
			params: []param{
				{name: "package", about: "The name of an installed package.", kind: packageName, required: true},
				{name: "version", about: "The version to go to, if not apt's own choice.", kind: packageVersion},
			},
			aim: aimAtPackages, list: previewUpgrade, run: upgrade,
		},
	}
	for _, c := range all {
		c.Schema = schema(c.params)
	}
	return all
})
