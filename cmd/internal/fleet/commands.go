// Package fleet is sermo fleet: setting a fleet up, looking at it, and rolling
// changes across it.
package fleet

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/config"
)

// Commands returns the verbs.
func Commands() []cli.Command {
	return []cli.Command{
		{Name: "fleet init", Args: "HOST:PORT...", Summary: "make a fleet whose hub has these nodes", Setup: neverDry(initFleet)},
		{Name: "fleet enrol", Args: "NAME...", Summary: "give hosts, or readers of all events, their credentials", Setup: neverDry(enrol)},
		{Name: "fleet revoke", Args: "NAME...", Summary: "take them away", Setup: neverDry(revoke)},
		{Name: "fleet reload", Summary: "put enrolments and revocations in force at the hub", Setup: neverDry(reload)},
		{Name: "fleet status", Args: "[SERVICE]", Summary: "show how each host stands", Setup: status},
		{Name: "fleet events", Summary: "print the hub's copy of the hosts' events", Setup: history},
		{Name: "fleet verify", Summary: "prove each host's log from the hub's copy", Setup: verifyFleet},
		{Name: "fleet request", Args: "ACTION SERVICE", Summary: "roll an action across hosts", Setup: request},
		{Name: "fleet call", Args: "CAPABILITY [NAME=VALUE...]", Summary: "roll a capability across hosts", Setup: call},
		{Name: "fleet propose", Args: "FILE", Summary: "propose a plan on hosts", Setup: propose},
		{Name: "fleet approve", Args: "ROLLOUT", Summary: "approve the plans that fleet propose made", Setup: approve},
		{Name: "fleet execute", Args: "ROLLOUT", Summary: "roll them out", Setup: execute},
		{Name: "fleet resume", Args: "ROLLOUT", Summary: "go on with a rollout that was cut short", Setup: resume},
	}
}

func errNoDryRun() error { return cli.Usagef("SERMO_DRY_RUN is set, and this command has no dry run") }

// neverDry has a verb refuse to run under SERMO_DRY_RUN.
func neverDry(setup func(*cli.Call) func([]string) error) func(*cli.Call) func([]string) error {
	return func(c *cli.Call) func([]string) error {
		run := setup(c)
		if cli.DryRunByEnvironment() {
			return func([]string) error { return errNoDryRun() }
		}
		return run
	}
}

func folderFlag(c *cli.Call) *string {
	return c.Flags.String("fleet", cmp.Or(os.Getenv("SERMO_FLEET"), "/var/lib/sermo-fleet"), "the fleet's `FOLDER` (or set SERMO_FLEET)")
}

func parsePairs(what string, words []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if _, twice := pairs[name]; !ok || name == "" || twice {
			return nil, cli.Usagef("cannot use the %s %q: give each name once, as NAME=VALUE", what, word)
		}
		pairs[name] = value
	}
	return pairs, nil
}

// choice is the flags that pick hosts.
type choice struct {
	dir           *string
	hosts, labels []string
	all, changes  bool
	revoked       bool // --host may name one
}

// choiceFlags declares them. A verb that changes hosts has to be told which.
func choiceFlags(c *cli.Call, changes bool) *choice {
	ch := &choice{dir: folderFlag(c), changes: changes}
	c.Flags.StringArrayVar(&ch.hosts, "host", nil, "only the hosts with these `NAMES`, in this order")
	c.Flags.StringArrayVar(&ch.labels, "label", nil, "only the hosts with all of these labels, as `NAME=VALUE`")
	if changes {
		c.Flags.BoolVar(&ch.all, "all", false, "every host")
	}
	return ch
}

func (ch *choice) orRevoked() *choice {
	ch.revoked = true
	return ch
}

// splitAll splits lists at their commas. Unlike a slice flag it keeps what is
// empty, so that an unset variable cannot widen the choice.
func splitAll(lists []string) []string {
	if lists == nil {
		return nil
	}
	return strings.Split(strings.Join(lists, ","), ",")
}

func (ch *choice) narrows() bool { return len(ch.hosts)+len(ch.labels) > 0 }

func (ch *choice) open() (*hub.Fleet, []string, error) {
	if ch.changes && !ch.all && !ch.narrows() {
		return nil, nil, cli.Usagef("say which hosts, with --host, --label or --all")
	}
	named := splitAll(ch.hosts)
	if slices.Contains(named, "") {
		return nil, nil, cli.Usagef("--host was given an empty name")
	}
	labels, err := parsePairs("label", splitAll(ch.labels))
	if err != nil {
		return nil, nil, err
	}
	f, err := hub.Open(*ch.dir)
	if err != nil {
		return nil, nil, err
	}
	known := f.Hosts()
	names := known
	if named != nil {
		names = named
	}
	var hosts []string
	seen := map[string]bool{}
	for _, name := range names {
		name = strings.ToLower(name)
		meant := []string{name}
		if _, found := slices.BinarySearch(known, name); !found {
			meant = slices.DeleteFunc(slices.Clone(f.Revoked), func(was string) bool { return was != name && !strings.HasPrefix(was, name+"@") })
			if len(meant) == 0 || !ch.revoked {
				return nil, nil, cli.Usagef("%w", config.OneOf("host", name, known))
			}
		}
		for _, host := range meant {
			if !seen[host] && hasLabels(f.Members[host], labels) {
				hosts, seen[host] = append(hosts, host), true
			}
		}
	}
	if hosts == nil && (ch.changes || ch.narrows()) {
		return nil, nil, cli.Usagef("no host matches; sermo fleet status lists them with their labels")
	}
	return f, hosts, nil
}

func (ch *choice) dial() (*hub.Client, []string, error) {
	f, hosts, err := ch.open()
	if err != nil {
		return nil, nil, err
	}
	client, err := f.Dial()
	return client, hosts, err
}

func hasLabels(m hub.Member, labels map[string]string) bool {
	for name, value := range labels {
		has := false
		for n, v := range m.Labels {
			has = has || strings.EqualFold(n, name) && strings.EqualFold(v, value)
		}
		if !has {
			return false
		}
	}
	return true
}

func showLabels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}
