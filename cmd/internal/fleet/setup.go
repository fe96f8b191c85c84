package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/config"
	"sermo/events"
)

func initFleet(c *cli.Call) func([]string) error {
	dir := folderFlag(c)
	return func(args []string) error {
		var nodes []hub.Node
		for _, arg := range args {
			node, err := hub.ParseNode(arg)
			if err != nil {
				return cli.Usagef("%w", err)
			}
			if slices.ContainsFunc(nodes, func(n hub.Node) bool { return n.Host == node.Host && max(n.Port-node.Port, node.Port-n.Port) < 3 }) {
				return cli.Usagef("%s overlaps another node: each takes its port and the next two", arg)
			}
			nodes = append(nodes, node)
		}
		if len(nodes)%2 == 0 {
			return cli.Usagef("a hub needs more than half of its nodes, so give 1, 3 or 5")
		}
		f, err := hub.Init(*dir, nodes)
		if err != nil {
			return err
		}
		c.Printf("made a fleet in %s\nput %s on each node, at the same path, and run\n", f.Dir, f.Path("hub"))
		var files []string
		for i, node := range nodes {
			files = append(files, f.NodeFile(i))
			c.Printf("  on %s: nats-server -c %s\n", node.Host, f.NodeFile(i))
		}
		c.Printf("or have a sermod run it, with fleet: {hub: FILE}\nnext: sermo fleet enrol NAME\n")
		c.PrintJSON(map[string][]string{"nodes": files})
		return nil
	}
}

func enrol(c *cli.Call) func([]string) error {
	dir := folderFlag(c)
	labels := c.Flags.StringSlice("label", nil, "labels to choose these hosts by, as `NAME=VALUE`")
	reader := c.Flags.Bool("reader", false, "enrol not a host but a reader of all hosts' events, such as a SIEM")
	return func(names []string) error {
		pairs, err := parsePairs("label", *labels)
		if err != nil {
			return err
		}
		files := map[string]string{}
		f, err := hub.Change(*dir, func(f *hub.Fleet) error {
			for i, name := range names {
				names[i] = strings.ToLower(name)
				if err := config.CheckName(names[i]); err != nil {
					return cli.Usagef("%w", err)
				}
				if _, taken := f.Members[names[i]]; taken || files[names[i]] != "" {
					return cli.Usagef("%s is enrolled already; to give it new credentials, revoke it first", names[i])
				}
				files[names[i]] = f.IdentityFile(names[i])
			}
			for _, name := range names {
				if err := f.Enrol(name, hub.Member{Labels: pairs, Reader: *reader}); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, name := range names {
			c.Printf("%s: %s\n", name, files[name])
		}
		if !*reader {
			c.Printf("move each file to its host, and name it there in fleet: {join: FILE, operators: SSH-KEYS}\n")
		}
		c.PrintJSON(map[string]map[string]string{"files": files})
		sayToReload(c, f)
		return nil
	}
}

func revoke(c *cli.Call) func([]string) error {
	dir := folderFlag(c)
	return func(names []string) error {
		f, err := hub.Change(*dir, func(f *hub.Fleet) error {
			for i, name := range names {
				names[i] = strings.ToLower(name)
				if err := config.OneOf("member", names[i], slices.Sorted(maps.Keys(f.Members))); err != nil {
					return cli.Usagef("%w", err)
				}
			}
			for _, name := range names {
				if err := f.Revoke(name); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		c.Printf("revoked %s\n", strings.Join(names, ", "))
		c.PrintJSON(map[string][]string{"revoked": names})
		sayToReload(c, f)
		return nil
	}
}

func sayToReload(c *cli.Call, f *hub.Fleet) {
	c.Printf("for this to take effect, copy %s to each node of the hub, and run sermo fleet reload\n", f.AccountsFile())
	c.Printf("a witness on another machine needs the new %s\n", f.Path("fleet.json"))
}

func reload(c *cli.Call) func([]string) error {
	dir := folderFlag(c)
	return func([]string) error {
		f, err := hub.Open(*dir)
		if err != nil {
			return err
		}
		var failures []error
		for _, node := range f.Nodes {
			if err := f.Reload(node); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", node, err))
				continue
			}
			c.Printf("%s: reloaded, with %s\n", node, events.Count(len(f.Members), "member"))
			c.PrintJSON(map[string]string{"reloaded": node.String()})
		}
		return errors.Join(failures...)
	}
}
