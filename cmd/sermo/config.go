package main

import (
	"os"
	"os/exec"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
)

func configCommands() []cli.Command {
	return []cli.Command{
		{Name: "init", Summary: "write a configuration for what runs on this host", Setup: initialize},
		{Name: "config check", Summary: "validate the configuration; needs no daemon", Setup: configCheck},
		{Name: "config reload", Summary: "put the configuration in force", Setup: configReload},
		{Name: "config show", Args: "SERVICE", Summary: "print a service as resolved, without its secrets", Setup: configShow},
		{Name: "config schema", Summary: "print a JSON Schema of the configuration, for editors", Setup: configSchema},
	}
}

func configCheck(c *cli.Call) func([]string) error {
	return func([]string) error {
		cfg, err := config.Read(c.Config)
		if err == nil {
			err = cfg.Err()
		}
		if err == nil {
			err = checkRest(cfg)
		}
		if err != nil {
			return err
		}
		c.Printf("%s: ok, %s\n", cfg.File, events.Count(len(cfg.Services), "service"))
		c.PrintJSON(api.Configured{Digest: cfg.Digest, Services: len(cfg.Services)})
		return nil
	}
}

// checkRest has sermod check what only it links the code for.
func checkRest(cfg *config.Config) error {
	exists := func(name string) bool {
		_, err := os.Lstat(cfg.Beside(name))
		return err == nil
	}
	if !exists("policy.yml") && !exists("packs") && cfg.Shell.Packs == nil && cfg.Sinks == nil &&
		cfg.Subscribers == nil && cfg.Fleet.Join+cfg.Fleet.Hub+cfg.Fleet.Witness == "" {
		return nil
	}
	sermod, err := api.Sibling("sermod")
	if err != nil {
		return err
	}
	check := exec.Command(sermod, "--check")
	if cfg.Named {
		check.Args = append(check.Args, "--config", cfg.File)
	}
	if said, err := check.CombinedOutput(); err != nil {
		return api.Misconfigured(said)
	}
	return nil
}

func configReload(c *cli.Call) func([]string) error {
	return func([]string) error {
		reply, err := cli.Ask[api.Configured](c, api.POST, "/v1/config/reload", nil)
		if err == nil && reply.Changed {
			c.Printf("reloaded, %s\n", events.Count(reply.Services, "service"))
		} else if err == nil {
			c.Printf("nothing had changed\n")
		}
		return err
	}
}

func configSchema(c *cli.Call) func([]string) error {
	return func([]string) error {
		_, err := c.Out.Write(config.Schema())
		return err
	}
}
