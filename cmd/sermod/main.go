// Sermod is sermo's daemon. It runs in the foreground; SIGHUP reloads its
// configuration, and SIGTERM ends it once the requests under way have finished.
// Services run on without it.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/daemon"
	"sermo/config"
	"sermo/events"
	"sermo/executor/capability"
	"sermo/executor/output"
)

func main() {
	if capability.ChildMain() || output.RelayMain() {
		return
	}
	var o daemon.Options
	flags := pflag.NewFlagSet("sermod", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.Config, "config", "", "the configuration `FILE` (or set SERMO_CONFIG)")
	flags.StringVar(&o.Policy, "policy", "", "the policy `FILE` (default: policy.yml beside the configuration, if there is one)")
	flags.BoolVar(&o.OnDemand, "on-demand", false, "serve requests, monitor nothing, and exit when idle")
	check := flags.Bool("check", false, "validate the configuration, the policy and the packs of shell rules, and exit")
	version := flags.Bool("version", false, "print the exact build")
	help := flags.BoolP("help", "h", false, "print this help")
	err := flags.Parse(os.Args[1:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	switch {
	case err != nil:
		fail(api.ExitUsage, fmt.Errorf("%w\nsee sermod --help", err))
	case *help:
		fmt.Printf("usage: sermod [flags]\n\nsermo's daemon, in the foreground\n\n%s", flags.FlagUsages())
		return
	case *version:
		fmt.Println("sermod", events.Version())
		return
	}

	if *check {
		_, err = daemon.ReadAll(o)
	} else {
		err = daemon.Run(o)
	}
	switch _, misconfigured := errors.AsType[*config.Error](err); {
	case misconfigured:
		fail(api.ExitConfig, err)
	case errors.Is(err, daemon.ErrRunning):
		fail(api.ExitBlocked, err)
	case err != nil:
		fail(api.ExitFailed, err)
	}
}

func fail(code int, err error) {
	fmt.Fprintln(os.Stderr, "sermod:", events.Printable(err.Error()))
	os.Exit(code)
}
